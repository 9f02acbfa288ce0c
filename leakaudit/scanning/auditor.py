"""Audits one file and redacts the results so that they can be shared."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from leakaudit.catalogue.entries import load_catalogue
from leakaudit.debug import ModuleLogger
from leakaudit.engine.call_trace import CallTrace
from leakaudit.engine.fact_derivation import derive_facts
from leakaudit.engine.facts import DerivedResults
from leakaudit.engine.findings import Finding, build_finding
from leakaudit.engine.report import AuditedFile, FileStatus
from leakaudit.records import Target
from leakaudit.redaction.allowlist import build_allowlist
from leakaudit.redaction.path_names import STDIN, PathFormatter
from leakaudit.redaction.sensitive_text import mask_path
from leakaudit.scanning.discovery import AuditJob
from leakaudit.scanning.presenter import ResultRedactor
from leakaudit.scanning.report_builder import FileAudit
from leakaudit.scanning.triage import ModellingPrefilter
from leakaudit.source import (
    Document,
    FileSystemView,
    QueryResults,
    UnreadableSourceError,
    UnsupportedLanguageError,
    decode_document,
)

if TYPE_CHECKING:
    from leakaudit.static import Project, StaticAnalysis

_logger = ModuleLogger(__name__)

_FILE_NAME = re.compile(r"""["']([^"'\n]{1,255}\.\w{1,8})(?=["'])""")


@dataclass
class FileAuditor:
    """Audits the files of one scan. Each process has one instance, which caches parsed modules."""

    paths: Sequence[str]
    path_formatter: PathFormatter
    include_data: bool
    stdin: bytes = b""
    target: Target | None = None
    """The caller's prediction target, which overrides the one in the settings."""
    trace: CallTrace | None = None
    """The call trace that provides the row identifiers of a run."""
    masked_names: Mapping[str, str] = field(default_factory=dict)
    _projects: dict[tuple[str, ...], Project] = field(default_factory=dict)
    _prefilters: dict[tuple[str, ...], ModellingPrefilter] = field(default_factory=dict)

    @cached_property
    def file_system(self) -> FileSystemView:
        return FileSystemView(self.paths)

    @property
    def _redactor(self) -> ResultRedactor:
        return ResultRedactor(self.path_formatter, self.include_data, self.trace, self.masked_names)

    def audit_file(self, job: AuditJob) -> FileAudit:
        """Return the audit of `job`. An exception is reported as this file's status, not raised."""
        if job.skip_status:
            return self.build_failed_audit(job, *job.skip_status)
        try:
            return self._filter_and_analyse_file(job)
        except UnsupportedLanguageError as error:
            return self.build_failed_audit(job, "skipped", str(error))
        except UnreadableSourceError as error:
            return self.build_failed_audit(job, "error", str(error))
        except MemoryError:
            return self.build_failed_audit(job, "error", "there is not enough memory to read it")
        except Exception as error:
            _logger.debug("the audit of %s failed", job.path, exc_info=True)
            cause = type(error).__name__
            if self.include_data:  # the message may quote the audited code
                cause = f"{cause}: {error}".partition("\n")[0][:200]
            return self.build_failed_audit(job, "error", f"internal error in leakaudit ({cause})")

    def build_failed_audit(self, job: AuditJob, status: FileStatus, reason: str) -> FileAudit:
        return FileAudit(
            AuditedFile(
                self.path_formatter.format_path(job.path),
                status,
                self._redactor.redact_text(reason),
            )
        )

    def _filter_and_analyse_file(self, job: AuditJob) -> FileAudit:
        libraries = job.config.libraries
        if libraries not in self._prefilters:
            self._prefilters[libraries] = ModellingPrefilter(
                load_catalogue(libraries), self.file_system
            )
        if self._prefilters[libraries].can_skip_analysis(document := self._read_document(job.path)):
            _logger.debug("skipping %s: it has no modelling vocabulary", job.path)
            return self._build_unrelated_audit(job, document)
        with self.file_system.record_queries() as lookups:
            try:
                audit = self._analyse_document(job, self._read_document(job.path))
            except UnreadableSourceError as error:
                audit = self.build_failed_audit(job, "error", str(error))
        return replace(audit, file_system_lookups=self._mask_lookups(lookups))

    def _mask_lookups(self, lookups: QueryResults) -> QueryResults:
        """Return the file system `lookups` to cache, omitting any that contain a masked literal."""
        with self.file_system.record_queries() as retained:
            for key, result in lookups.items():
                match key:
                    case ("resolve_script", *_) if result is None:
                        return {}  # no other lookup shows that it is still missing
                    case ("find_candidate_writers", name, directory) if mask_path(name) != name:
                        self.file_system.hash_scripts(directory)
                    case _:
                        retained[key] = result
        return retained

    def _build_unrelated_audit(self, job: AuditJob, document: Document) -> FileAudit:
        """Return the audit of a `document` that contains no modelling code.

        Any string literal in it may name a data file, so those paths are protected from being
        overwritten by a report.
        """
        name, digest = self.path_formatter.format_path(job.path), document.digest
        return FileAudit(
            AuditedFile(name, "analysed", out_of_order=document.out_of_order, digest=digest),
            input_paths=_list_candidate_data_paths(job, set(_FILE_NAME.findall(document.code))),
            target=self._redactor.redact_target(job.config.target.apply_overrides(self.target)),
            digests=frozenset([digest]),
        )

    def _analyse_document(self, job: AuditJob, document: Document) -> FileAudit:
        from leakaudit.static import Project  # slow to import, and many scans analyse nothing

        libraries = job.config.libraries
        if libraries not in self._projects:
            self._projects[libraries] = Project(load_catalogue(libraries), self.file_system)
        analysis = self._projects[libraries].analyse_document(document)
        derived = derive_facts(analysis.records, job.config.target.apply_overrides(self.target))
        findings = [build_finding(fact, "static") for fact in derived.facts]
        _logger.debug(
            "%s: %d learned steps, %d evaluations, %d gaps, %d findings",
            job.path,
            len(analysis.records.steps),
            len(analysis.records.evaluations),
            len(analysis.records.gaps),
            len(findings),
        )
        return self.build_file_audit(job, document, analysis, findings, derived)

    def build_file_audit(
        self,
        job: AuditJob,
        document: Document,
        analysis: StaticAnalysis,
        findings: Sequence[Finding],
        derived: DerivedResults,
    ) -> FileAudit:
        """Return the `FileAudit` for `findings`, with code excerpts and display paths."""
        subjects = (finding.subject for finding in findings)
        allowlist = build_allowlist(analysis.known_literals, subjects, derived.inputs)
        redactor = replace(
            self._redactor,
            allowlist=replace(allowlist, values=allowlist.values.difference(self.masked_names)),
            # An object that is read from a file is named after its path.
            masked_names={
                **{p: mask_path(p) for p in derived.inputs if "/" in p},
                **self.masked_names,
            },
        )
        unparsed = "; ".join(f"cell {number}: {cause}" for number, cause in analysis.unparsed_cells)
        file = AuditedFile(
            self.path_formatter.format_path(job.path),
            "partial" if unparsed else "analysed",
            self._redactor.redact_text(unparsed) or None,
            document.out_of_order,
            derived.model_count,
            len(derived.scores),
            digest=document.digest or None,
        )
        return FileAudit(
            file,
            tuple(redactor.redact_findings(findings, analysis.documents, job.config)),
            redactor.redact_derived_results(derived),
            (*analysis.documents, *_list_candidate_data_paths(job, derived.inputs)),
            self._redactor.redact_target(job.config.target.apply_overrides(self.target)),
            frozenset(each.digest for each in analysis.documents.values() if each.digest),
        )

    def _read_document(self, path: str) -> Document:
        if path != STDIN:
            return self.file_system.get_document(path)
        notebook = self.stdin.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
        return decode_document(path, self.stdin, notebook=notebook)


def _list_candidate_data_paths(job: AuditJob, names: Iterable[str]) -> tuple[str, ...]:
    """Resolve each of `names` against both the working directory and the script's directory."""
    directories = ("", os.path.dirname(job.path))
    return tuple(os.path.join(directory, name) for name in names for directory in directories)
