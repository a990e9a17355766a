"""The pydantic models of a baseline file, made from the kinds' declarations, and their JSON Schema."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, get_origin

from msgspec import structs
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, create_model, model_validator
from pydantic.json_schema import models_json_schema
from pydantic_core import PydanticCustomError

from undrift.aws.clients import Json
from undrift.kinds.base import EDITION, Item, Kind, Section, Shape
from undrift.kinds.registry import all_kinds
from undrift.model.incident import HOLDS
from undrift.model.resource import Mode

VERSION = 1
NONE = "none"
HOLD_NAMES = tuple(sorted(reason.value for reason in HOLDS))
REVISION = "Set by export. Import merges the file's edits with the revisions since this one."

# An editor's YAML parser sees a number in `443` and a boolean in `true`. undrift's sees text.
Text = Annotated[str, WithJsonSchema({"type": ["string", "number", "boolean"]})]
AS_TYPED: dict[Any, Any] = {str: Text, str | None: Text | None, str | list[str]: Text | list[Text]}
LOWER = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Texts = Annotated[
    list[str],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value, json_schema_input_type=list[str] | str),
]


def fold(key: str) -> str:
    """`icmp_type`, `IcmpType` and `icmp-type` are one key."""
    return key.lower().replace("_", "").replace("-", "").replace(" ", "")


def unknown(noun: str, word: str, choices: Iterable[str]) -> str:
    choices = list(choices)
    close = get_close_matches(word[:100].lower(), choices, 1)
    hint = f"did you mean {close[0]!r}?" if close else f"expected one of {', '.join(choices)}"
    return f"unknown {noun} {word!r}; {hint}"


class Form(BaseModel):
    model_config = ConfigDict(extra="forbid")
    blank_is_absent: ClassVar[bool] = True

    @classmethod
    @cache
    def names(cls) -> dict[str, str]:
        return {fold(name): name for name in cls.model_fields}

    @model_validator(mode="before")
    @classmethod
    def _spell_keys(cls, typed: Any) -> Any:
        if not isinstance(typed, dict):
            return typed
        names, spelled = cls.names(), {}
        for key, value in typed.items():
            name = names.get(key) or names.get(fold(key))
            if name is None:
                raise _wrong_key(key, unknown("key", key, names.values()))
            if name in spelled:
                raise _wrong_key(key, f"{name!r} is given twice")
            if value is None and not cls.blank_is_absent:
                raise _wrong_key(
                    key, f"{key!r} has no value: remove the line or give it one ([] or {{}} if it is to be empty)"
                )
            if value is not None:
                spelled[name] = value
        return spelled


def _wrong_key(key: str, cause: str) -> PydanticCustomError:
    return PydanticCustomError("key", "{cause}", {"key": key, "cause": cause})


class PolicyForm(Form):
    """A resource's own key replaces the default."""

    blank_is_absent = False

    mode: Annotated[Mode, LOWER] = Mode.CONSOLE
    trust: Texts = Field(default=[], description="IAM roles and users whose changes the baseline follows.")
    unlisted: dict[str, Annotated[Literal["keep"], LOWER]] = Field(
        default={}, description="Sections that others may add to."
    )
    ignore: Texts = Field(default=[], description="Shell patterns over section/key.")


class ResourceForm(PolicyForm):
    revision: int = Field(default=0, ge=0, description=REVISION)
    held: dict[str, Annotated[Literal[HOLD_NAMES], LOWER]] = Field(  # type: ignore[valid-type]
        default={}, description="Drift that stays until someone runs fix or accept, by section/key, with why."
    )


class ScopeForm(Form):
    """An adopted cluster or VPC, with the policy that its newcomers get."""

    blank_is_absent = False

    revision: int = Field(default=0, ge=0, description=REVISION)
    mode: Annotated[Mode, LOWER] = Mode.CONSOLE
    trust: Texts = Field(default=[], description="IAM roles and users whose changes the baseline follows.")
    edition: int = Field(default=EDITION, ge=1, le=EDITION, description="Set by export until adopt --extend.")


class FileForm(Form):
    """An undrift baseline file."""

    version: int = Field(default=VERSION, ge=1, le=VERSION)
    defaults: PolicyForm = PolicyForm()
    scopes: dict[str, ScopeForm] = Field(default={}, description="By cluster/NAME, or by a VPC's id.")
    forgotten: Texts = Field(default=[], description="Resources that no sweep may adopt.")
    resources: dict[str, Any] = {}  # Each is checked by its kind's form.


@cache
def fields(item: type[Item]) -> tuple[structs.FieldInfo, ...]:
    return structs.fields(item)


@cache
def _item_form(item: type[Item], skip: int) -> Any:
    def declared(field: structs.FieldInfo) -> tuple[Any, Any]:
        chosen = get_origin(field.type) is Literal
        annotation = Annotated[field.type, LOWER] if chosen else AS_TYPED.get(field.type, field.type)
        return annotation, ... if field.required else field.default

    own: dict[str, Any] = {field.name: declared(field) for field in fields(item)[skip:]}
    return create_model(item.__name__, __base__=Form, **own, pinned=(bool, False))


def _spelled_out(section: Section, lone: str, may_be_lone: bool) -> Callable[[Any], Any]:
    def spell(value: Any) -> Any:
        if section.shape is Shape.ONE and isinstance(value, str) and value.strip().lower() == NONE:
            return None
        return {lone: value} if may_be_lone and not isinstance(value, dict) else value

    return spell


def _section_form(section: Section) -> Any:
    skip = int(section.shape is Shape.MAP)
    lone, *others = fields(section.item)[skip:]
    form = _item_form(section.item, skip)
    may_be_lone = not any(field.required for field in others)
    written = form | AS_TYPED.get(lone.type, lone.type) if may_be_lone else form
    spell = BeforeValidator(_spelled_out(section, lone.name, may_be_lone), json_schema_input_type=written)
    item: Any = Annotated[form | None if section.shape is Shape.ONE else form, spell]
    return {Shape.LIST: list[item], Shape.MAP: dict[str, item], Shape.ONE: item}[section.shape]


@cache
def resource_form(kind: Kind) -> type[ResourceForm]:
    """`model_fields_set` tells a section that is absent from one that is empty."""
    absent = Field(default_factory=lambda: None)
    sections: dict[str, Any] = {section.name: (_section_form(section), absent) for section in kind.sections}
    return create_model(kind.name.title().replace(" ", ""), __base__=ResourceForm, **sections)


def json_schema() -> Json:
    """For editors. It knows the spelling that `export` uses; `import` also takes other letter cases."""
    forms = {kind: resource_form(kind) for kind in all_kinds()}
    models: list[type[Form]] = [FileForm, *forms.values()]
    refs, shared = models_json_schema([(model, "validation") for model in models])
    file: Json = shared["$defs"].pop(FileForm.__name__)
    file["properties"]["resources"] = {
        "type": "object",
        "patternProperties": {f"^(?:{kind.pattern})$": refs[form, "validation"] for kind, form in forms.items()},
        "additionalProperties": False,
    }
    draft: Json = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return draft | file | {"title": "undrift baselines", "patternProperties": {"^x-": {}}} | shared
