"""Uploading a folder to the Hub, without making anything public by accident."""

from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import HfApi, get_token
from huggingface_hub.errors import RepositoryNotFoundError
from huggingface_hub.utils import httpx


@dataclass(frozen=True)
class Repository:
    repo_id: str
    kind: str  # "model" or "space"
    public: bool = False

    def check(self) -> None:
        """Refuse what would fail or expose the files, before anything is written or sent."""
        if get_token() is None:
            raise ValueError("Publishing needs a Hugging Face token with write access: run `hf auth login`.")
        if not self.public and self.is_public():
            raise ValueError(f"The {self.kind} {self.repo_id} exists and is public. Pass --public to upload to it.")

    def is_public(self) -> bool:
        try:
            return not HfApi().repo_info(self.repo_id, repo_type=self.kind).private
        except RepositoryNotFoundError:
            return False
        except httpx.TransportError as error:
            raise OSError(f"Cannot reach the Hugging Face Hub: {error}") from error

    def upload(self, folder: Path) -> str:
        """Commit the folder and return the repository's address. One that exists keeps its visibility."""
        api = HfApi()
        sdk = "gradio" if self.kind == "space" else None
        url = api.create_repo(self.repo_id, repo_type=self.kind, private=not self.public, space_sdk=sdk, exist_ok=True)
        api.upload_folder(
            repo_id=self.repo_id, repo_type=self.kind, folder_path=folder, commit_message=f"Publish the {self.kind}"
        )
        return str(url)
