"""Put a module together from a language's templates. This is all that the languages have in common."""

import math
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flatnet

_WIDTH = 88
_LABEL_TYPES = {str: "string", bool: "boolean", int: "number", float: "number"}
_ANY_FLOAT = 2.0**53


class ModuleEmitter(flatnet.Emitter):
    """Each language has one file of templates, in which a line ``@@ name`` begins each."""

    templates: str
    rules: Mapping[str, str]
    """What each rule of an encoder makes of the number x."""
    words: Mapping[Any, str]
    """How it writes None, True and False."""
    indent: str

    def __init__(self, network: flatnet.Network) -> None:
        super().__init__(network)
        _, *parts = re.split(
            r"^@@ (\w+)\n", files(__package__).joinpath("templates", self.templates).read_text(), flags=re.M
        )
        self._parts = dict(zip(parts[::2], parts[1::2], strict=True))

    def text(self, value: str) -> str:
        """Quote a user's text, in ASCII."""
        raise NotImplementedError

    def frozen(self, listed: str) -> str:
        """Rewrite a list as one that cannot be changed."""
        raise NotImplementedError

    def keep(self, name: str, values: NDArray[Any]) -> str:
        self.tables[name] = values
        return name

    def table(self, kind: str, values: NDArray[Any]) -> str:
        return self.element_of(self.keep(f"{kind.upper()}_{len(self.tables) + 1}", values))

    def weights(self) -> bytes:
        return b"".join(table.astype(self.dtype.newbyteorder("<")).tobytes() for table in self.tables.values())

    def part(self, name: str, /, **values: object) -> str:
        return Template(self._parts[name]).substitute(values, dtype=self.dtype.name)

    def value(self, value: Any) -> str:
        if value is None or isinstance(value, bool):
            return self.words[value]
        return self.text(value) if isinstance(value, str) else repr(value)

    def listed(self, values: Sequence[Any] | None, depth: int = 0) -> str:
        """A list on one line if it is short, and otherwise on as few as hold it."""
        if values is None:
            return self.value(None)
        entries = [self.value(value) for value in values]
        if sum(len(entry) + 2 for entry in entries) < _WIDTH - 32:
            return f"[{', '.join(entries)}]"
        lines = [""]
        for entry in entries:
            if lines[-1] and len(lines[-1]) + len(entry) > _WIDTH - 16:
                lines.append("")
            lines[-1] += f"{entry}, "
        return "".join(
            ["[\n", *(f"{self.indent * (depth + 1)}{line[:-1]}\n" for line in lines), self.indent * depth, "]"]
        )

    def module(self, **own: object) -> str:
        """``own`` fills what only this language's templates have."""
        network, decision = self.network, self.network.decision
        return self.part(
            "module",
            description=network,
            columns=network.column_count,
            outputs=network.sizes[-1],
            prediction=self.part(
                f"about_{decision.kind}", label=_LABEL_TYPES[type((decision.labels or [0])[0])]
            ).strip(),
            about_rows=self.part("about_raw_rows" if network.encoder else "about_rows").strip(),
            about_names=self.part(self._naming()).strip(),
            input_names=self._frozen(network.input_names),
            output_names=self._frozen(network.output_names),
            labels=self._frozen(decision.labels),
            needs_names=self.value(network.input_rules.needs_names),
            inputs=self._encoder(network.encoder) if network.encoder else self._plain_inputs(),
            decision=self._decision(decision),
            **own,
        )

    def _frozen(self, values: Sequence[Any] | None) -> str:
        """A caller who sorted an exported list would otherwise change the results."""
        return self.value(None) if values is None else self.frozen(self.listed(values))

    def _naming(self) -> str:
        if self.network.input_rules.needs_names:
            return "about_names_only"
        return "about_names" if self.network.input_names else "about_no_names"

    def _plain_inputs(self) -> str:
        types = self.network.input_rules.integer_types
        bounds = [(place, *_bounds(name)) for place, name in enumerate(types) if name]
        whole = self.part("whole_numbers", whole=", ".join(map(self.listed, bounds))) if bounds else ""
        return self.part("plain_inputs", check=self.part("check") if bounds else "") + whole

    def _decision(self, decision: flatnet.Decision) -> str:
        text = self.part(
            f"decide_{decision.kind}",
            threshold=repr(self._held(decision.threshold)),
            label_type="object" if decision.labels and isinstance(decision.labels[0], str) else "None",
            groups=", ".join(self.listed([each.start, each.stop]) for each in decision.group_slices(0)),
        )
        if decision.kind in ("largest", "groups"):
            text += self.part("last_largest" if decision.last_wins else "first_largest")
        return text

    @np.errstate(over="ignore")
    def _held(self, threshold: float) -> float:
        """flatnet compares scores with a threshold in their own dtype."""
        return float(np.nan_to_num(self.dtype.type(threshold)))

    def _encoder(self, encoder: flatnet.Encoder) -> str:
        steps, tables = list[str](), list[str]()
        for place, column in enumerate(encoder.columns):
            steps += self._column(place, column, tables)
        uses = {
            "text_cases": any(column.is_text for column in encoder.columns),
            "number_cases": any(column.lookups and not column.is_text for column in encoder.columns),
            "cases": any(column.lookups for column in encoder.columns),
            "markers": any("arker(" in step for step in steps),
        }
        helpers = "".join(self.part(name) for name, is_used in uses.items() if is_used)
        body = textwrap.indent("".join(steps), self.indent).rstrip()
        return self.part(
            "encoder",
            steps=body,
            width=encoder.width,
            helpers=helpers,
            largest=float(np.finfo(self.dtype).max),
            tables="".join(tables),
        )

    def _column(self, place: int, column: flatnet.Column, tables: list[str]) -> Iterator[str]:
        for number in column.numbers:
            rules = (self.rules[name].format(*map(repr, constants)) for name, *constants in number.rules)
            lines = "".join(self.assignment.format(name="x", value=rule) + "\n" for rule in rules)
            yield self.part("number", column=place, rules=lines, input=number.input)
        if not column.lookups:
            return
        categories = [int(each) if _is_small_integer(each) else each for each in column.categories]
        refused = [case for case, is_accepted in enumerate(column.is_accepted) if not is_accepted]
        tables.append(
            self.part("categories", column=place, categories=self.listed(categories), refused=self.listed(refused))
        )
        yield self.part("text_case" if column.is_text else "number_case", column=place)
        for part in column.lookups:
            name = f"{part.kind.upper()}_{part.own_inputs[0]}"
            entries = part.values if isinstance(part, flatnet.Code) else part.inputs
            # No row that reaches this table has a case that is refused.
            tables.append(self.part("entries", name=name, entries=self.listed([each or 0 for each in entries])))
            yield self.part(part.kind, name=name, input=part.own_inputs[0])


def _bounds(integer_type: str) -> tuple[int, int]:
    limits = np.iinfo(integer_type.replace("bool", "uint8"))
    return int(limits.min), 1 if integer_type == "bool" else int(limits.max)


def _is_small_integer(category: str | float) -> bool:
    return isinstance(category, float) and math.fabs(category) < _ANY_FLOAT and category.is_integer()


def wrapped(text: str, width: int = _WIDTH) -> str:
    return "\n".join(text[start : start + width] for start in range(0, len(text), width))
