"""The options that several commands share."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter, Token, convert

from ..errors import InputError

MaskSetting = Literal["use", "train", "ignore"]


def _as_typed(_: type, tokens: Sequence[Token]) -> str:
    """The parser would read "none" as not given, and so use the masks after all."""
    return convert(MaskSetting, tokens)


Masks = Annotated[MaskSetting | None, Parameter(converter=_as_typed)]

Several = Annotated[list[str] | None, Parameter(consume_multiple=True)]
Cohort = Annotated[str, Parameter(help="A folder of scans, or a manifest.")]
CohortOrStore = Annotated[str, Parameter(help="A folder of scans, a manifest, or a field store.")]
Model = Annotated[str, Parameter(help="A model that `ssl-dask fit` saved.")]
TestedMasks = Annotated[
    Masks,
    Parameter(help="Only `use` reads masks: the default, unless the model ignored them."),
]


@Parameter(name="*", group=Group.create_ordered("Method"))
@dataclass(frozen=True, kw_only=True)
class Method:
    preset: Literal["default", "paper"] = "default"
    """Ours, or the paper's as published."""
    masks: Masks = None
    """`use` any masks (the default), read them only to `train`, or `ignore` them."""
    controls: str = "NOR"
    """The label of the healthy class, whose hearts make the atlas."""
    anatomy: str | None = None
    """A model or field store whose atlas and tissue model to borrow."""

    template: Several = None
    """For a cohort of warps: the image that they were made against, or the ED and ES images."""
    template_mask: Several = None
    """The template's mask, or its ED and ES masks."""

    def arguments(self, cohort: str) -> dict[str, Any]:
        """As the library takes them. A template becomes the anatomy."""
        given = {name: value for name, value in asdict(self).items() if value is not None}
        template = {
            name: given.pop(name) for name in ("template", "template_mask") if name in given
        }
        if not template:
            return given
        from .. import build_atlas, read_cohort
        from ..fields.store import is_field_store

        if self.anatomy is not None or is_field_store(cohort):
            raise InputError("--anatomy and field stores bring their own atlas. Drop --template.")
        return given | {"anatomy": build_atlas(read_cohort(cohort), **given, **template)}


@Parameter(name="*", group=Group.create_ordered("Resources"))
@dataclass(frozen=True, kw_only=True)
class Resources:
    workers: int | None = None
    """The most cores to use on this machine. By default, all."""
    memory_limit: str | None = None
    """The peak on this machine, such as 2GB. By default, what is available."""
    scratch: str | None = None
    """A folder or URL for what does not fit in memory, and for unfinished work."""
    scheduler: str | None = None
    """The address of a dask scheduler to run on."""

    def apply(self) -> AbstractContextManager[None]:
        from ..execution import resources

        return resources(self.workers, self.memory_limit, self.scratch, self.scheduler)


DEFAULT_METHOD, THIS_MACHINE = Method(), Resources()


def split_commas(values: list[str]) -> list[str]:
    return [part.strip() for value in values for part in value.split(",") if part.strip()]


def parse_label_map(pairs: list[str]) -> dict[str, str]:
    """From OLD=NEW pairs, given one by one or joined by commas."""
    mapping: dict[str, str] = {}
    # A lone pair may have a comma in its labels.
    for pair in (p for v in pairs for p in (split_commas([v]) if v.count("=") > 1 else [v])):
        old, _, new = (part.strip() for part in pair.partition("="))
        if not old or not new:
            raise InputError(f"--label-map takes pairs such as ARV=RV, not {pair!r}.")
        if mapping.setdefault(old, new) != new:
            raise InputError(f"--label-map gives {old} two names: {mapping[old]} and {new}.")
    return mapping
