"""What the package and its extras require, and the error that says how to install an extra."""

from importlib.metadata import PackageNotFoundError, requires

DISTRIBUTION = "video-captioning"


def requirements(extra: str | None = None) -> list[str]:
    """The pip requirements that an extra adds or, without one, those of the package itself."""
    found = []
    for line in requires(DISTRIBUTION) or []:
        requirement, _, marker = line.partition(";")
        if f'extra == "{extra}"' in marker if extra else "extra ==" not in marker:
            found.append(requirement.strip())
    return found


def install_command(extra: str | None = None) -> str:
    """It names the requirements and not the package, which is not on PyPI and may have come from a wheel or git."""
    return "pip install " + " ".join(f'"{requirement}"' for requirement in requirements(extra))


def missing_extra(feature: str, extra: str) -> ImportError:
    """The error to raise when `feature` cannot import what `extra` installs."""
    commands = f'pip install ".[{extra}]" in a clone'
    try:
        commands += f", or anywhere: {install_command(extra)}"
    except PackageNotFoundError:  # as the Hub's remote code, or in a Space
        commands += f" of {DISTRIBUTION}"
    return ImportError(f"{feature} needs the {extra} extra: run {commands}")
