"""Getting files of the Hugging Face Hub, from its cache if possible."""

from pathlib import Path

from safetensors import SafetensorError, safe_open

from rnnp.errors import InputError

WEIGHTS = "model.safetensors"
# A stored model opens only with the weights that it was fitted with, so the built-in backbones
# must not follow changes upstream.
PINNED = {
    "google/siglip2-base-patch16-224": "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "timm/vit_small_patch14_dinov2.lvd142m": "4610ca143709d58a633b6397a74412c2c3842454",
}


class MissingFileError(InputError):
    """The model is on the Hub, but has no such file."""


def cached(model: str, *names: str) -> Path | None:
    """Return the first of these files of `OWNER/MODEL[@REVISION]` that the cache has, if any."""
    from huggingface_hub import try_to_load_from_cache

    repository, revision = _revision(model)
    found = (try_to_load_from_cache(repository, name, revision=revision) for name in names)
    return next((Path(file) for file in found if isinstance(file, str)), None)


def fetch(model: str, *names: str) -> Path:
    """Return the first of these files that the model has. Ask the Hub only if none is cached."""
    downloads = (_download(model, name) for name in names)
    if not (file := cached(model, *names) or next(filter(None, downloads), None)):
        raise MissingFileError(
            f"{model} on huggingface.co has no {names[0]}: choose another backbone."
        )
    try:
        if file.suffix == ".safetensors":
            safe_open(file, "np")  # This fails if it is cut short, or holds a login page.
    except SafetensorError as error:
        raise InputError(
            f"{file.resolve()} is damaged: delete it, and it is downloaded again."
        ) from error
    return file


def _revision(model: str) -> tuple[str, str | None]:
    repository, _, revision = model.partition("@")
    return repository, revision or PINNED.get(repository)


def _download(model: str, name: str) -> Path | None:
    """Download one file. Return None if the model has no such file."""
    from huggingface_hub import errors, hf_hub_download

    repository, revision = _revision(model)
    try:
        return Path(hf_hub_download(repository, name, revision=revision))
    except (
        errors.RepositoryNotFoundError,
        errors.RevisionNotFoundError,
        errors.HFValidationError,
    ) as error:
        raise InputError(
            f"huggingface.co has no public model {model}: check the name. "
            "For a private or gated model, set HF_TOKEN."
        ) from error
    except errors.LocalEntryNotFoundError as error:
        raise InputError(
            f"{model} is not on this machine, and huggingface.co did not give it "
            f"({_cause(error.__cause__ or error)}): its first use needs a connection."
        ) from error
    except errors.EntryNotFoundError:
        return None
    except Exception as error:  # Each HTTP library that the Hub's client uses has its own errors.
        raise InputError(
            f"The download of {model} broke off ({_cause(error)}): check the connection and the "
            "free disk space, and run the command again."
        ) from error


def _cause(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")[:150] or type(error).__name__
