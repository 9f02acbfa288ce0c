import textwrap

from leakaudit.engine.rules import SECTION_HEADINGS, load_rules


def test_explain_without_argument_lists_all_rules(cli):
    run = cli("explain")
    assert run.code == 0
    assert [line.split()[0] for line in run.out.splitlines()[:-2]] == list(load_rules())


def test_explain_prints_rule_sections_and_examples(cli):
    output = cli("explain", "outcome-filter").out
    assert set(SECTION_HEADINGS) <= set(output.splitlines())
    assert (
        textwrap.indent(load_rules()["outcome-filter"].get_example_code("Honest"), "    ") in output
    )


def test_explain_unknown_rule_is_usage_error(cli):
    run = cli("explain", "scaling")
    assert run.code == 2
    assert "global-scaling" in run.err
