"""Write a network's decision, for a file of C source."""

import textwrap

import numpy as np

import flatnet
from flatnet_c.names import string_list
from flatnet_c.source import Source


def prototypes(source: Source, network: flatnet.Network) -> str:
    """Declare what the file exports beside its two forward functions."""
    decision, lines = network.decision, []
    if decision.kind != "none":
        what = f"{_count(network)} numbers, one for each part" if decision.has_parts else "the class's number, from 0"
        lines += [f"/* Writes {what}. NaN gives -1. */", "void ${p}_predict(const $T *input, long *prediction);"]
    if decision.labels:
        lines += ["/* A class's label in UTF-8, or NULL for -1. */", "const char *${p}_label(long number);"]
    if network.encoder:
        lines += ["$T ${p}_category(long column, const char *text);"]
    return source.fill("".join(f"{line}\n" for line in lines))


def functions(source: Source, network: flatnet.Network) -> str:
    decision, parts = network.decision, []
    if decision.kind == "none":
        return ""
    if decision.kind in ("largest", "groups"):
        parts.append(source.template("largest", beats=">=" if decision.last_wins else ">"))
        groups = enumerate(decision.group_slices(network.sizes[-1]))
        lines = [
            f"prediction[{at}] = ${{p}}_largest(scores + {each.start}, {each.stop - each.start});"
            for at, each in groups
        ]
    else:
        with np.errstate(over="ignore"):
            threshold = np.nan_to_num(source.dtype.type(decision.threshold))
        score = "scores[i]" if decision.has_parts else "scores[${P}_OUTPUTS - 1]"
        above = f"prediction[i] = isnan({score}) ? -1 : {score} > {source.literal(threshold)};"
        lines = [f"for (i = 0; i < ${{P}}_OUTPUTS; ++i) {above}" if decision.has_parts else above]
    statements = textwrap.indent(source.fill("\n".join(lines)), "    ")
    parts.append(source.template("predict", count=_count(network), statements=statements))
    if decision.labels:
        labels = string_list(f"{source.prefix.upper()}_LABELS", map(str, decision.labels))
        parts.append(source.template("label", labels=labels, count=len(decision.labels)))
    return "".join(f"\n{part}\n" for part in parts)


def _count(network: flatnet.Network) -> int:
    return network.sizes[-1] if network.decision.kind == "multi_label" else len(network.decision.groups) or 1
