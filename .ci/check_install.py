"""Install the package as a user would, from a wheel and from a git URL, and caption a video outside the checkout.

Each new environment gets links to the base requirements that are installed here, and nothing else. That saves
minutes of installing, and still fails if the package imports an extra or something that it does not declare.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from collections.abc import Iterable
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[1]
SAMPLE = ROOT / "examples" / "sample.mp4"
PIP = (sys.executable, "-m", "pip", "--quiet")
# It exits, because a library could catch an exception and carry on.
NO_NETWORK = """\
import os, sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        print("Tried to use the network:", arguments, file=sys.stderr, flush=True)
        os._exit(1)

sys.addaudithook(refuse)
"""


def run(*command: str | Path, cwd: Path, status: int = 0) -> str:
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
    check(result.returncode == status, f"{command} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return (result.stderr if status else result.stdout).strip()


def check(condition: object, problem: str) -> None:
    if not condition:
        sys.exit(f"error: {problem}")


def build_wheel(folder: Path) -> Path:
    """Build from a copy of the tracked files, so that leftovers in the checkout cannot hide a missing one."""
    tracked = run("git", "ls-files", "-z", cwd=ROOT).strip("\0").split("\0")
    for name in tracked:
        (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(ROOT / name, folder / "source" / name)
    run(*PIP, "wheel", "--no-deps", folder / "source", cwd=folder)
    shutil.rmtree(folder / "source")
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        missing = {name.removeprefix("src/") for name in tracked if name.startswith("src/")} - set(archive.namelist())
    check(not missing, f"The wheel lacks {sorted(missing)}. Add them to package-data in pyproject.toml.")
    return wheel


def base_distributions() -> set[str]:
    """The names of all that `pip install .` would bring."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    found: set[tuple[str, str]] = set()

    def follow(lines: Iterable[str], extra: str) -> None:
        for requirement in map(Requirement, lines):
            if requirement.marker is None or requirement.marker.evaluate({"extra": extra}):
                for wanted in {(requirement.name, extra) for extra in ("", *requirement.extras)} - found:
                    found.add(wanted)
                    follow(distribution(requirement.name).requires or [], wanted[1])

    follow(project["dependencies"], "")
    return {name for name, _ in found}


def install(source: str | Path, environment: Path) -> tuple[Path, Path]:
    """Make an environment with the package and no extras. Return its command and its site-packages."""
    venv.create(environment, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(environment)}))
    for installed in map(distribution, base_distributions()):
        for name in {file.parts[0] for file in installed.files or []} - {"..", "__pycache__"}:
            if not (packages / name).is_symlink():
                (packages / name).symlink_to(str(installed.locate_file(name)))
    # With --no-deps, pip cannot replace a linked package, which would change the original.
    run(*PIP, "--python", environment / "bin" / "python", "install", "--no-deps", source, cwd=environment)
    run(*PIP, "--python", environment / "bin" / "python", "check", cwd=environment)
    return environment / "bin" / "video-captioning", packages


def main() -> None:
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        video = shutil.copy(SAMPLE, folder)
        wheel = build_wheel(folder)
        print(f"Built {wheel.name} ({wheel.stat().st_size / 1e6:.1f} MB) with every file of the package.")

        command, packages = install(f"git+{ROOT.as_uri()}", folder / "from-git")
        caption = run(command, "caption", video, cwd=folder)  # downloads the backbones if they are not cached
        check("cat" in caption, f"The caption of a cat is {caption!r}.")
        print(f"From the git URL, without extras: {caption}")

        command, packages = install(wheel, folder / "from-wheel")
        (packages / "sitecustomize.py").write_text(NO_NETWORK, encoding="utf-8")
        caption = run(command, "caption", video, cwd=folder)
        check("cat" in caption, f"The caption of a cat is {caption!r}.")
        print(f"From the wheel, without extras or a network: {caption}")

        refusal = run(command, "demo", cwd=folder, status=1)
        check('pip install "gradio' in refusal and "Traceback" not in refusal, f"The demo said: {refusal}")
        print(f"The demo, without its extra: {refusal}")


if __name__ == "__main__":
    main()
