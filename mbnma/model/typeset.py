"""Typeset a model's equations as MathML, which browsers and notebooks show with no script or font to fetch."""

import re
from collections.abc import Iterator
from html import escape

TOKEN = re.compile(r" / |\[[^\]]*\]|\{[^}]*\}|\d+/\d+|\d[\d.]*(?:e[-+]\d+)?|[^\W\d][\w.']*|\S")
SYMBOLS = {
    name: chr(0x3B1 + k) for name, k in {"beta": 1, "gamma": 2, "rho": 16, "sigma": 18, "omega": 24}.items()
}
OPERATORS = {
    "+": "+",
    "-": "\N{MINUS SIGN}",
    "=": "=",
    "~": "\N{TILDE OPERATOR}",
    ",": ",",
    ":": ":",
    ";": ";",
}
SPACE = '<mspace width="0.25em"></mspace>'


def mathml(equation: str) -> str:
    """Return one line of `describe.equations` as MathML. Labels within it stay text."""
    return f'<math displaystyle="true">{_sum(iter(TOKEN.findall(equation)), nested=False)}</math>'


def _sum(tokens: Iterator[str], nested: bool = True) -> str:
    """Read up to a closing bracket. A fraction's numerator is the whole product before it."""
    done: list[str] = []
    product: list[str] = []
    for token in tokens:
        if token == ")" and nested:
            break
        if token in OPERATORS:
            done += [SPACE.join(product), f"<mo>{OPERATORS[token]}</mo>"]
            product = []
        elif token == " / " and product:
            product = [f"<mfrac><mrow>{SPACE.join(product)}</mrow>{_operand(tokens)}</mfrac>"]
        elif token == "^" and product:
            product[-1] = f"<msup>{product[-1]}{_operand(tokens)}</msup>"
        elif token.startswith("[") and token.endswith("]") and product and " " not in token:
            product[-1] = f"<msub>{product[-1]}{_atom(token[1:-1])}</msub>"
        elif token == "(":
            group = f"<mrow><mo>(</mo>{_sum(tokens)}<mo>)</mo></mrow>"
            product.append(f"<mrow>{product.pop()}{group}</mrow>" if product else group)
        else:
            product.append(_atom(token))
    return f"<mrow>{''.join(done)}{SPACE.join(product)}</mrow>"


def _operand(tokens: Iterator[str]) -> str:
    token = next(tokens, "")
    if token == "-":
        return f"<mrow><mo>{OPERATORS['-']}</mo>{_operand(tokens)}</mrow>"
    return _sum(tokens) if token == "(" else _atom(token)


def _atom(token: str) -> str:
    if token.startswith("f_"):
        return f"<msub><mi>f</mi>{_atom(token[2:])}</msub>"
    tag = "mn" if token[:1].isdigit() else "mi" if len(token) == 1 or token in SYMBOLS else "mtext"
    return f"<{tag}>{escape(SYMBOLS.get(token, token))}</{tag}>"
