"""Judges answers with jsonschema, for check-schema-sets.ts. Usage: validate-answers.py CASES.json"""

import decimal
import json
import sys

import jsonschema
import regex

# Python's own re lacks \p{L} and JavaScript's named groups.
jsonschema._keywords.re = jsonschema._utils.re = regex
decimal.getcontext().prec = 1000


def exact(numeral: str) -> int | decimal.Decimal:
    number = decimal.Decimal(numeral)
    return int(number) if number == int(number) else number


def faults(case: dict) -> list[str]:
    schema = json.loads(case["schema"], parse_float=exact)
    kind = jsonschema.validators.validator_for(schema, default=getattr(jsonschema, case["validator"]))
    validator = kind(schema, format_checker=kind.FORMAT_CHECKER)
    found = []
    for answer in case["answers"]:
        try:
            error = next(validator.iter_errors(json.loads(answer, parse_float=exact)), None)
            if error:
                found.append(f"{error.validator} at {error.json_path}: {error.message[:200]}")
        except Exception as error:
            found.append(f"jsonschema fails: {str(error)[:200]}")
    return found


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as file:
        print(json.dumps([faults(case) for case in json.load(file)]))


if __name__ == "__main__":
    main()
