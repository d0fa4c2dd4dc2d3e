"""The tokenizer of the text formats.

A token is a word, a quoted string or a punctuation mark. Commas count as spaces. The text is split
once, by string methods, and a token's line is found only for an error. Every pattern is possessive
and nothing recurses, so reading takes linear time for any text.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, takewhile

from bayeskit._runtime.exceptions import format_count, format_value
from bayeskit._runtime.messages import Message, localize_text
from bayeskit.networks.formats.builder import NetworkBuilder, ParseError, Row, parse_numbers
from bayeskit.networks.formats.properties import SOURCE_COMMENTS

C_COMMENT = r"//(?<!://)[^\n]*+|/\*.*?(?:\*/|\Z)"  # a property may hold a bare http://
_OPEN_STRING = r'"(?:[^"\\]++|\\.)*+'
_STRING = re.compile(f'({_OPEN_STRING})("?)', re.S)
_ESCAPES = {"n": "\n", "x3b": ";"}
_END = ""
_CURLY_QUOTE = "“"


class TokenStream:
    """A cursor over the tokens of a text.

    Parameters
    ----------
    text : str
    builder : NetworkBuilder
        Its locations become positions in this stream, and it records any discarded comments.
    punctuation : str
        The characters that are tokens by themselves.
    comment : str
        The pattern of a comment.
    *comment_prefixes : str
        Each comment begins with one of these, so a text without any is not searched.

    Attributes
    ----------
    position : int
        The number of tokens consumed, which is the location of the last one.
    """

    def __init__(
        self,
        text: str,
        builder: NetworkBuilder,
        punctuation: str,
        comment: str,
        *comment_prefixes: str,
    ) -> None:
        source = text
        if any(prefix in text or text.startswith(prefix.lstrip()) for prefix in comment_prefixes):
            text = re.sub(f'{_OPEN_STRING}"?|{comment}', _strip_comment, text, flags=re.S)
        if text != source:
            builder.metadata.add_unread(SOURCE_COMMENTS)
        builder.find_line = self._find_line
        self._text = text
        self._punctuation = punctuation
        self._non_names = {*punctuation, '"', _END}
        self._unquoted: dict[str, str] = {}
        self._tokens = self._split_text(text)
        if _CURLY_QUOTE in text:  # an editor's replacement for ", which would be part of the name
            self._non_names.update(word for word in self._tokens if word.startswith(_CURLY_QUOTE))
        self.position = 0

    def _find_line(self, position: int) -> int:
        """Return the line of the last token that was consumed to reach `position`."""
        word = rf'[^\s,"{re.escape(self._punctuation)}]++'
        matches = re.finditer(rf'{_OPEN_STRING}"|{word}|[^\s,]', self._text, re.S)
        last = next(islice(matches, position - 1, None), None) if position else None
        return 1 + self._text.count("\n", 0, last.end() if last else 0)

    def read_token(self) -> str:
        """Consume and return the next token, which is empty at the end of the text."""
        if token := self._tokens[self.position]:
            self.position += 1
        return token

    def peek_token(self) -> str:
        """Return the next token without consuming it."""
        return self._tokens[self.position]

    def accept_token(self, *tokens: str) -> bool:
        """Consume the next token if it is one of `tokens`, and return whether it was."""
        is_match = self._tokens[self.position] in tokens
        self.position += is_match
        return is_match

    def expect_token(self, *tokens: str) -> str:
        """Consume and return the next token, which must be one of `tokens`."""
        token = self._tokens[self.position]
        if token not in tokens:
            raise self.build_error(
                self.read_token(), localize_text(" or ").join(map(format_value, tokens))
            )
        self.position += 1
        return token

    def build_error(self, token: str, expected: Message) -> ParseError:
        """Return the error for finding `token` instead of what `expected` describes."""
        actual = {_END: t"the end of the file", '"': t"a quote that is never closed"}.get(token)
        cause = t"expected {localize_text(expected)}, not {actual or format_value(token)}"
        return ParseError(self.position, cause)

    def read_name(self, expected: Message = "a name") -> str:
        """Read a word, or the content of a string."""
        token = self.read_token()
        if token in self._non_names:
            raise self.build_error(token, expected)
        return self._unquoted.get(token, token)

    def read_text(self, expected: Message = "a name") -> str:
        r"""Read a word, or the content of a string, in which `\n` is a line feed."""
        self.read_name(expected)
        return _unescape_text(self._tokens[self.position - 1])

    def read_count(self) -> int:
        """Read a non-negative integer."""
        token = self.read_token()
        if not (token.isdigit() and token.isascii() and len(token) < 10):
            raise self.build_error(token, "a whole number")
        return int(token)

    def read_names(self, terminator: str) -> list[str]:
        """Read the words and strings before `terminator`, which is consumed too."""
        names = self._peek_until(terminator)
        if not self._non_names.isdisjoint(names):
            self.position += next(i for i, name in enumerate(names) if name in self._non_names)
            raise self.build_error(self.read_token(), format_value(terminator))
        self.position += len(names) + 1
        return self._unquote_names(names)

    def read_numbers(self, terminator: str) -> list[float]:
        """Read the numbers before `terminator`, which is consumed too."""
        start = self.position
        try:
            numbers = [*map(float, self._peek_until(terminator))]
        except ValueError:
            return _parse_each_number(self.read_names(terminator), start)
        self.position += len(numbers) + 1
        return numbers

    def read_counted_numbers(self, count: int) -> list[float]:
        """Read `count` numbers. Punctuation among them counts as the end of the text."""
        words = self._tokens[self.position : self.position + count]
        with suppress(ValueError):  # also raised by the end token
            numbers = [*map(float, words)]
            self.position += count
            return numbers
        terminators = {*self._punctuation, _END}
        words = [*takewhile(lambda word: word not in terminators, words)]
        numbers = _parse_each_number(words, self.position)
        self.position += len(numbers)
        raise self.build_error(_END, format_count(count - len(numbers), "more number"))

    def read_nested_numbers(self) -> list[float]:
        """Read the numbers in a pair of parentheses, however grouped, or one number without any."""
        if self.peek_token() not in self._non_names and self._tokens[self.position + 1] == ";":
            return self.read_counted_numbers(1)
        self.expect_token("(")
        body = self._peek_until(";")
        if body[-1:] == [")"] and body.count(")") == body.count("(") + 1:
            with suppress(ValueError):
                numbers = [*map(float, [token for token in body if token not in "()"])]
                self.position += len(body)
                return numbers
        numbers, depth = [], 1
        while depth:
            if self.peek_token() in self._non_names:
                depth += 1 if self.expect_token("(", ")") == "(" else -1
            else:
                numbers += parse_numbers([self.read_token()], self.position)
        return numbers

    def read_regular_rows(self, parent_count: int, separators: list[str]) -> Iterable[Row]:
        """Read the rest of a block at once, if it is rows `(states) numbers;` of equal length.

        `separators` are the tokens between the states and the numbers. If the block is anything
        else, nothing is consumed or returned.
        """
        if not parent_count or self.peek_token() != "(":
            return ()
        body, stride = self._peek_until("}"), len(self._peek_until(";")) + 1
        first_number = 1 + parent_count + len(separators)
        row_count, remainder = divmod(len(body), stride)
        if remainder or stride <= first_number + 1:
            return ()
        for offset, symbol in [
            (0, "("),
            *enumerate(separators, 1 + parent_count),
            (stride - 1, ";"),
        ]:
            if body[offset::stride].count(symbol) != row_count:
                return ()
        state_columns = [body[offset::stride] for offset in range(1, 1 + parent_count)]
        if not all(map(self._non_names.isdisjoint, state_columns)):
            return ()
        try:
            values = _parse_number_rows(body, stride, first_number)
        except ValueError:
            return ()
        locations = range(self.position + 1, self.position + len(body), stride)
        self.position += len(body)
        configurations = zip(*map(self._unquote_names, state_columns), strict=True)
        return zip(locations, configurations, values, strict=True)

    def read_family(self, requires_bar: bool = True) -> tuple[str, list[str]]:
        """Read `(child | parents)`. Unless `requires_bar`, the | may be left out."""
        self.expect_token("(")
        child = self.read_name()
        if not self.accept_token("|") and requires_bar:
            self.expect_token(")")
            return child, []
        return child, self.read_names(")")

    def iterate_block(self) -> Iterator[str]:
        """Yield, without consuming it, the first token of each statement between braces."""
        self.expect_token("{")
        while (token := self._tokens[self.position]) != "}":
            yield token
        self.position += 1

    def read_statement(self) -> str:
        """Read the unquoted text up to the next semicolon that is not within braces."""
        start, depth = self.position, 0
        while (token := self.read_token()) != ";" or depth:
            depth += (token == "{") - (token == "}")
            if token in (_END, '"') or depth < 0:
                raise self.build_error(token, "';'")
        return " ".join(map(_unescape_text, self._tokens[start : self.position - 1]))

    def read_block(self) -> list[str]:
        """Read the text of each statement between braces."""
        return [self.read_statement() for _ in self.iterate_block()]

    def _split_text(self, text: str) -> list[str]:
        """Split with a quote as the placeholder of each string, and then restore the strings."""
        pieces = _STRING.split(text) if '"' in text else [text]
        unquoted_text = ' " '.join(pieces[::3]).replace(",", " ")
        for symbol in self._punctuation:
            unquoted_text = unquoted_text.replace(symbol, f" {symbol} ")
        tokens, index = unquoted_text.split(), -1
        for string, closing_quote in zip(pieces[1::3], pieces[2::3], strict=True):
            index = tokens.index('"', index + 1)
            if closing_quote:
                tokens[index] = token = string + closing_quote
                self._unquoted[token] = string[1:]
        if "\\" in text:
            for token in self._unquoted:
                self._unquoted[token] = re.sub(r'\\(["\\])', r"\1", token[1:-1])
        tokens.append(_END)
        return tokens

    def _unquote_names(self, names: list[str]) -> list[str]:
        return [*map(self._unquoted.get, names, names, strict=True)] if self._unquoted else names

    def _peek_until(self, terminator: str) -> list[str]:
        """Return the tokens before the next `terminator`; if there is none, all with `_END`."""
        try:
            return self._tokens[self.position : self._tokens.index(terminator, self.position)]
        except ValueError:
            return self._tokens[self.position :]


def _parse_each_number(words: list[str], position: int) -> list[float]:
    """Parse the `words` after `position` separately, so that an error has its own location."""
    located_words = enumerate(words, position + 1)
    return [parse_numbers([word], location)[0] for location, word in located_words]


def _parse_number_rows(tokens: list[str], stride: int, offset: int) -> list[tuple[float, ...]]:
    """Parse each row of `stride` tokens from `offset` to its terminator, along the longer axis."""
    if len(tokens) // stride > stride:
        columns = (map(float, tokens[column::stride]) for column in range(offset, stride - 1))
        return [*zip(*columns, strict=True)]
    starts = range(0, len(tokens), stride)
    return [tuple(map(float, tokens[start + offset : start + stride - 1])) for start in starts]


def _unescape_text(token: str) -> str:
    if not token.startswith('"'):
        return token
    return re.sub(r'\\(["\\n]|x3b)', lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


def _strip_comment(match: re.Match[str]) -> str:
    """Keep a string, and replace a comment with its line feeds."""
    return match[0] if match[0][0] == '"' else " " + "\n" * match[0].count("\n")
