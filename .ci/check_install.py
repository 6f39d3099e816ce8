"""Install the package as a user would, from a wheel and from a git URL, and caption a video outside the checkout.
Then run what it publishes, a model and a Space, where the package is not installed.

The git URL gets the newest requirements that pyproject.toml allows. Each other environment gets links to its declared
requirements as they are installed here, and nothing else. That saves minutes of installing, and still fails if the
code imports an extra or something that it does not declare.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from collections.abc import Iterable
from importlib.metadata import distribution, version
from pathlib import Path
from tempfile import TemporaryDirectory

from gradio_client import Client, handle_file
from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[1]
SAMPLE = ROOT / "examples" / "sample.mp4"
DEPENDENCIES = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"]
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
REMOTE_CODE = """\
import sys
from transformers import pipeline

print(pipeline("video-captioning", model=sys.argv[1], trust_remote_code=True)(sys.argv[2])[0]["generated_text"])
"""


def run(*command: str | Path, cwd: Path, status: int = 0) -> str:
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    check(result.returncode == status, f"{command} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return (result.stderr if status else result.stdout).strip()


def check(condition: object, problem: str) -> None:
    if not condition:
        sys.exit(f"error: {problem}")


def check_caption(caption: str, origin: str) -> None:
    check(re.search(r"\b(cat|kitten)\b", caption), f"{origin}, the caption of a cat is {caption!r}.")
    print(f"{origin}: {caption}", flush=True)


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


def distributions_for(requirements: Iterable[str]) -> set[str]:
    """The names of all that pip would install."""
    found: set[tuple[str, str]] = set()

    def follow(lines: Iterable[str], extra: str) -> None:
        for requirement in map(Requirement, lines):
            if requirement.marker is None or requirement.marker.evaluate({"extra": extra}):
                for wanted in {(requirement.name, extra) for extra in ("", *requirement.extras)} - found:
                    found.add(wanted)
                    follow(distribution(requirement.name).requires or [], wanted[1])

    follow(requirements, "")
    return {name for name, _ in found}


def make_environment(environment: Path, requirements: Iterable[str]) -> Path:
    """Return its site-packages."""
    venv.create(environment, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(environment)}))
    for installed in map(distribution, distributions_for(requirements)):
        for name in {file.parts[0] for file in installed.files or []} - {"..", "__pycache__"}:
            if not (packages / name).is_symlink():
                (packages / name).symlink_to(str(installed.locate_file(name)))
    return packages


def install_from_git(environment: Path) -> Path:
    """Return the new environment's command. Only torch is pinned, as its newest build can be several gigabytes."""
    venv.create(environment, symlinks=True)
    wanted = (f"git+{ROOT.as_uri()}", f"torch=={version('torch').partition('+')[0]}")
    run(*PIP, "--python", environment / "bin" / "python", "install", "--no-compile", *wanted, cwd=environment)
    return environment / "bin" / "video-captioning"


def install_wheel(wheel: Path, environment: Path) -> tuple[Path, Path]:
    """Return the new environment's command and its site-packages."""
    packages = make_environment(environment, DEPENDENCIES)
    # With --no-deps, pip cannot replace a linked package, which would change the original.
    run(*PIP, "--python", environment / "bin" / "python", "install", "--no-deps", wheel, cwd=environment)
    run(*PIP, "--python", environment / "bin" / "python", "check", cwd=environment)
    return environment / "bin" / "video-captioning", packages


def check_installs(folder: Path, video: str) -> None:
    wheel = build_wheel(folder)
    print(f"Built {wheel.name} ({wheel.stat().st_size / 1e6:.1f} MB) with every file of the package.")

    command = install_from_git(folder / "from-git")
    # This downloads the backbones if they are not cached.
    check_caption(run(command, "caption", video, cwd=folder), "From the git URL, without extras")

    command, packages = install_wheel(wheel, folder / "from-wheel")
    (packages / "sitecustomize.py").write_text(NO_NETWORK, encoding="utf-8")
    check_caption(run(command, "caption", video, cwd=folder), "From the wheel, without extras or a network")

    refusal = run(command, "demo", cwd=folder, status=1)
    check('pip install "gradio' in refusal and "Traceback" not in refusal, f"The demo said: {refusal}")
    print(f"The demo, without its extra: {refusal}")


def check_published(folder: Path, video: str) -> None:
    publish = ("publish", "me/model", "--space", "me/demo", "--dry-run", folder)
    print(run(sys.executable, "-m", "video_captioning", *publish, cwd=folder))

    card = (folder / "model" / "README.md").read_text(encoding="utf-8")
    (command,) = re.findall(r"^pip install (.+)", card, re.MULTILINE)
    make_environment(folder / "for-model", shlex.split(command))
    caption = run(folder / "for-model" / "bin" / "python", "-c", REMOTE_CODE, folder / "model", video, cwd=folder)
    check_caption(caption, "As remote code, with the requirements on its card")

    make_environment(folder / "for-space", (folder / "space" / "requirements.txt").read_text("utf-8").splitlines())
    python = folder / "for-space" / "bin" / "python"
    with subprocess.Popen([python, "app.py"], cwd=folder / "space", stdout=subprocess.PIPE, text=True) as space:
        try:
            addresses = (address for line in space.stdout or () for address in re.findall(r"http://\S+", line))
            check(address := next(addresses, ""), "The Space stopped before it served its page.")
            client = Client(address, verbose=False, analytics_enabled=False)
            result = client.predict(handle_file(video), api_name="/caption")
            client.close()
        finally:
            space.terminate()
            space.communicate()
    check_caption(result["generated_text"], "From the Space, with its own requirements")


def main() -> None:
    os.environ.pop("PYTHONPATH", None)
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        os.environ["HF_MODULES_CACHE"] = str(folder / "modules")
        video = str(shutil.copy(SAMPLE, folder))
        check_installs(folder, video)
        check_published(folder, video)


if __name__ == "__main__":
    main()
