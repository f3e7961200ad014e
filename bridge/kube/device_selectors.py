"""The CEL selectors on devices that the bridge can honour: equalities joined by `&&`."""

import re
from collections.abc import Iterable, Mapping

from bridge.kube.kinds import Json
from bridge.model.errors import Refusal

DRIVER = "driver"
# Attribute names, as `domain/name` or DRIVER, and the values that they must have.
Conditions = frozenset[tuple[str, object]]

_TEXT = r"""(?:'[^'\\]*'|"[^"\\]*")"""
_EQUALITY = re.compile(
    rf"""\(? \s* device\.
    (?: driver | attributes\[(?P<domain>{_TEXT})\] (?:\.(?P<field>\w+) | \[(?P<key>{_TEXT})\]) )
    \s* == \s* (?P<value>{_TEXT}|\d{{1,18}}|true|false) \s* \)?""",
    re.VERBOSE,
)


def conditions_of(selectors: Iterable[Json] | None) -> Conditions:
    conditions = set()
    for selector in selectors or ():
        for term in selector.get("cel", {}).get("expression", "").split("&&"):
            if not (match := _EQUALITY.fullmatch(term.strip())):
                raise Refusal(
                    f"the selector {term.strip()[:120]!r} cannot be honoured; only `==` on device.driver "
                    "and device.attributes, joined by `&&`, can"
                )
            name = (
                f"{match['domain'][1:-1]}/{match['field'] or match['key'][1:-1]}"
                if match["domain"]
                else DRIVER
            )
            conditions.add((name, _literal(match["value"])))
    return frozenset(conditions)


def attributes_of(driver: str, device: Json) -> dict[str, object]:
    typed = device.get("attributes", {}).items()
    named = {
        name if "/" in name else f"{driver}/{name}": next(iter(value.values()), None) for name, value in typed
    }
    return named | {DRIVER: driver}


def meets(attributes: Mapping[str, object], conditions: Conditions) -> bool:
    return all(attributes.get(name) == value for name, value in conditions)


def attribute(attributes: Iterable[tuple[str, object]], short_name: str) -> object:
    """Whatever its domain."""
    return next((value for name, value in attributes if name.endswith(f"/{short_name}")), None)


def _literal(text: str) -> object:
    return text[1:-1] if text[0] in "'\"" else int(text) if text.isdigit() else text == "true"
