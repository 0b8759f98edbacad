"""Which keywords of a schema constrain a value, and how to say them to llguidance (day 23)."""

from typing import Any

from kestrel.base.jsonl import leaves
from kestrel.schemas.limits import SchemaError

ALTERNATIVES = "anyOf", "oneOf"
BY_NAME = {"properties", "patternProperties", "dependentSchemas"}  # each holds schemas, by name
IN_A_LIST = {*ALTERNATIVES, "allOf", "items", "prefixItems"}
NESTED = {  # each holds a schema, or if it is one of those, maybe a list of them
    *(*IN_A_LIST, "not", "if", "then", "else", "contains", "propertyNames"),
    *("additionalItems", "additionalProperties", "unevaluatedItems", "unevaluatedProperties"),
}
UPPER, LOWER = ("maximum", "exclusiveMaximum"), ("minimum", "exclusiveMinimum")
CONSTRAINTS = {
    *(*BY_NAME, *NESTED, *UPPER, *LOWER, "multipleOf", "type", "enum", "const", "$ref"),
    *("pattern", "format", "minLength", "maxLength", "minItems", "maxItems", "uniqueItems"),
    *("minContains", "maxContains", "required", "minProperties", "maxProperties"),
    *("dependencies", "dependentRequired", "$dynamicRef", "$recursiveRef"),
}
ASK_NOTHING: dict[str, list[Any]] = {
    "uniqueItems": [False],
    "propertyNames": [True, {}, {"type": "string"}],
    "minItems": [0],
}
WIDEST = 2**63 - 1024  # llguidance reads a bound as a float, and needs it to fit in an int64

# JSON Schema makes any other format a note, as Pydantic's "path" and "binary" are.
FORMATS = (
    *("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid", "uri"),
)
PYDANTIC_FORMATS: dict[str, dict[str, Any]] = {
    "ipvanyaddress": {"anyOf": [{"format": "ipv4"}, {"format": "ipv6"}]},
    **{
        f"uuid{n}": {
            "pattern": f"^H{{8}}-H{{4}}-{n}H{{3}}-[89ab]H{{3}}-H{{12}}$".replace("H", hex_)
        }
        for n in range(1, 9)
        for hex_ in ["[0-9a-f]"]
    },
}


def constraints_of(schema: dict[str, Any], lenient: bool) -> dict[str, Any]:
    """A shallow copy. A bound past an int64's is skipped if `lenient`, and otherwise narrowed."""
    kept = {
        key: value
        for key, value in schema.items()
        if key in CONSTRAINTS and value not in ASK_NOTHING.get(key, ())
    }
    if (name := kept.get("format")) not in FORMATS:
        kept.pop("format", None)
        kept = PYDANTIC_FORMATS.get(str(name), {}) | kept
    for keys, sign in ((UPPER, 1), (LOWER, -1)):
        for key in keys:
            if isinstance(kept.get(key), int | float) and sign * kept[key] > WIDEST:
                del kept[key]
                kept |= {} if lenient else {key: sign * WIDEST}
    for key in (*UPPER, *LOWER, "multipleOf", "enum", "const"):
        if _has_too_wide(kept.get(key)):  # the least int64 would overflow llguidance's stack
            if not lenient:
                raise SchemaError(f"its {key} has a number beyond ±{WIDEST:,}")
            del kept[key]
    return kept


def _has_too_wide(value: Any) -> bool:
    return any(isinstance(each, int | float) and abs(each) > WIDEST for each in leaves(value))
