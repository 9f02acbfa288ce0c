"""Computes token positions without libcst's metadata, which costs twice as much as parsing.

Lowering visits tokens in source order, so each token is the next match of its text.
"""

from leakaudit.ir.nodes import CompilationUnit, SourceSpan


class TokenCursor:
    """A position in the source of a compilation unit, advanced one token at a time.

    Callers must consume every word, string and bracket, but may omit other punctuation.
    """

    def __init__(self, unit: CompilationUnit) -> None:
        self.unit = unit
        self.code = unit.code
        self.offset = 0
        self.token_starts: list[int] = []

    def consume_token(self, token: str) -> None:
        code, offset = self.code, self.offset
        index = code.find(token, offset)
        while index > offset and (comment := code.find("#", offset, index)) >= 0:
            offset = code.find("\n", comment)
            index = code.find(token, offset)
        if index < 0:
            index, token = self.offset, ""
        self.token_starts.append(index)
        self.offset = index + len(token)

    def start_span(self) -> int:
        """Return a marker for a span that starts at the next token, to pass to `end_span`."""
        return len(self.token_starts)

    def end_span(self, marker: int) -> SourceSpan:
        return SourceSpan(self.unit, self.token_starts[marker], self.offset)
