"""`data.json`, and what it tells the user about their data."""

import functools
from collections import Counter
from typing import cast

from cluster.runtime.console import Screen
from data_pipeline.core.errors import some_of
from data_pipeline.core.storage import Location
from data_pipeline.prepare.manifest import FEW, Manifest, unwritable_rows, window_advice

MOST_REASONS = 8
NOTES_THAT_WARN = {
    "damaged_by_tokenizer": "hold text that the model's tokenizer cannot spell",
    "flat_lean_tree": "have Lean that the tree parser cannot read, and get a flat tree",
    "flat_english_tree": "have English that the tree parser cannot read, and get a flat tree",
    "no_references": "have no reference, so the model sees the theorem alone",
    "unknown_tokens": "hold a token that the vocabulary lacks",
    "over_length": "are longer than any that is trained on, and are kept whole, since they are for evaluation",
    "ends_with_eos": "end with the end-of-sequence token, not with the chat template's end of turn: the model "
    "does not stop at that token, and an adapter cannot teach it one that it has never written",
    "reference_missing": "cite a page that is not in the corpus",
}
ROW_NOTES_THAT_WARN = {
    "definitions_left_out": "come with definitions in their header, which the model does not see",
    "several_theorems": "hold several theorems, of which the last was taken",
    "control_characters": "had control characters in their English, put back as LaTeX commands or made spaces",
    "id_renamed": "have the id of an earlier row, and were given #2, #3 and so on after it",
    "unanswered_turn": "end with a turn that has no answer, which is left out",
    "valid_as_train": "are validation rows, now split into train and valid since there were no training rows",
}


def tell_about_data(manifest: Manifest, file: Location | None, screen: Screen) -> None:
    """`file` holds the manifest, if it is stored."""
    splits = manifest["splits"]
    kind = " (synthetic)" if any(source["synthetic"] for source in manifest["sources"]) else ""
    screen.say(
        f"Data{kind}: " + ", ".join(f"{found['examples']:,} {split}" for split, found in splits.items()) + "."
    )

    for source in (source for source in manifest["sources"] if not source["synthetic"]):
        for layout in source.get("layouts", []):
            columns = ", ".join(f"{role}={name!r}" for role, name in layout["columns"].items())
            screen.say(f"Layout of {source['key']}: {layout['name']}, with {columns} (data.columns changes it).")
            if unused := [repr(name[:60]) for name in layout.get("unused", [])]:
                screen.say(f"Its other columns are not used: {some_of(unused, 8)}.")

    total = functools.partial(_total, manifest)
    if total("source_only") or total("target_only"):
        screen.say(f"In one language only: {total('source_only'):,} sources, {total('target_only'):,} targets.")
    for built in (source["built"] for source in manifest["sources"] if "built" in source):
        screen.say(f"{built['corpus']}: {built['about']}")
        counts = cast("dict[str, int]", built["left_out"])
        if left_out := [f"{reason} ({count:,})" for reason, count in counts.items()]:
            screen.say("Left out of it:" + "".join(f"\n  {line}" for line in left_out[:MOST_REASONS]))
            if len(left_out) > MOST_REASONS:
                screen.say(f"  and {len(left_out) - MOST_REASONS:,} rarer kinds, counted in data.json")
    if pages := manifest.get("corpus"):
        origin = "those that the rows cite" if pages["from"] == "citations" else f"from {pages['from']}"
        screen.say(f"Pages: {pages['pages']:,}, {origin}; {pages['without_text']:,} have a title and no text.")

    if total("source_truncated") or total("target_truncated"):
        screen.say(f"Cut to length: {total('source_truncated'):,} sources, {total('target_truncated'):,} targets.")
    for warning in (warnings := data_warnings(manifest)):
        screen.warn(warning)
    if warnings and file:
        screen.say(f"Details: {file}")


def _total(manifest: Manifest, note: str) -> int:
    return sum(found["notes"].get(note, 0) for found in manifest["splits"].values())


def _first(place: str | None) -> str:
    return f" The first is {place}." if place else ""


def dropped_by_reason(manifest: Manifest) -> Counter[str]:
    reasons = Counter(row["reason"] for row in manifest["dropped"])
    for found in manifest["splits"].values():
        reasons.update(found.get("unlisted", {}))
    for source in manifest["sources"]:
        reasons.update(source["unlisted"])
    return reasons


def data_warnings(manifest: Manifest) -> list[str]:
    splits, total = manifest["splits"], functools.partial(_total, manifest)
    warnings = [f"{total(note):,} examples {what}." for note, what in NOTES_THAT_WARN.items() if total(note)]
    if lost := sum((Counter(found["lost_characters"]) for found in splits.values()), Counter[str]()):
        commonest = [f"{letter!r} ({count:,})" for letter, count in lost.most_common()]
        warnings.insert(1, f"It loses these characters, in so many examples: {some_of(commonest, 8)}.")
    if unwritable := [found["unwritable"] for found in splits.values() if "unwritable" in found]:
        warnings.append(f"The model can never write these answers as they are: {unwritable_rows(unwritable)}.")
    reasons = dropped_by_reason(manifest)
    for source in manifest["sources"]:
        warnings += [
            f"{count:,} rows of {source['key']} {what}.{_first(source.get('first_noted', {}).get(note))}"
            for note, what in ROW_NOTES_THAT_WARN.items()
            if (count := source["notes"].get(note))
        ]
        if source["unread"]:
            warnings.append(f"Not read from {source['key']}, as they are no tables: {some_of(source['unread'])}.")
    places = {row["reason"]: row.get("place") or f"row {row['id']}" for row in reversed(manifest["dropped"])}
    warnings += [
        f"{n:,} rows were dropped: {reason}.{_first(places.get(reason))}" for reason, n in reasons.items()
    ]
    for split, found in splits.items():
        if (long := found.get("too_long")) and long["rows"] > FEW * found["records"]:
            share = long["rows"] / found["records"]
            warnings.append(f"model.window drops {share:.0%} of the {split} rows. {window_advice(long)}")
        if found["duplicates"] and "duplicate" not in reasons:
            warnings.append(
                f"{found['duplicates']:,} {split} rows are duplicates (data.duplicates=drop removes them)."
            )
        if found.get("also_in_valid"):
            warnings.append(
                f"{found['also_in_valid']:,} test rows are also validation rows, which choose the model."
            )
        if (leakage := found.get("leakage")) and leakage["rows"] and not leakage["dropped"]:
            side = "source or target" if "target_only" in leakage else "source"
            warnings.append(
                f"{leakage['rows']:,} {split} rows have a {side} that occurs in training, "
                f"{leakage['same_target']:,} with the same target (data.leakage=drop removes them; "
                "for a new run, drop_train removes the training rows)."
            )
        if (copies := found.get("near_copies")) and copies["rows"]:
            warnings.append(
                f"{copies['rows']:,} {split} rows have a copy or a near copy in training. "
                "Their scores are shown with and without them."
            )
        if found.get("templated"):
            warnings.append(
                "So many rows are alike that their near copies cannot be kept on one side of the split. "
                "For a corpus that is made from templates, data.near_copy=null looks for none."
            )
    return warnings
