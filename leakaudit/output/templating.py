"""Configure the Jinja environment that renders every HTML page."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from leakaudit.output.layout import sanitize_text


def create_template_environment() -> Environment:
    return Environment(
        loader=PackageLoader("leakaudit.output"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: sanitize_text(value) if type(value) is str else value,
    )
