"""Uploading a folder to the Hub, without making anything public by accident."""

from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from huggingface_hub import HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError, RepositoryNotFoundError
from huggingface_hub.utils import httpx


@dataclass(frozen=True)
class Repository:
    """A model's repository or a Space, and whether it may be public."""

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

    def create(self) -> str:
        """Create the repository and return its address. One that exists keeps its visibility."""
        sdk = "gradio" if self.kind == "space" else None
        try:
            url = HfApi().create_repo(
                self.repo_id, repo_type=self.kind, private=not self.public, space_sdk=sdk, exist_ok=True
            )
        except HfHubHTTPError as error:
            if sdk and error.response.status_code == HTTPStatus.PAYMENT_REQUIRED:
                raise ValueError(
                    f"The Hub refused to create {self.repo_id}: a Gradio Space needs a paid plan. "
                    "Nothing was uploaded. Leave out --space to publish the model alone."
                ) from error
            raise
        return str(url)

    def upload(self, folder: Path) -> None:
        """Commit the folder's files to the repository."""
        HfApi().upload_folder(
            repo_id=self.repo_id, repo_type=self.kind, folder_path=folder, commit_message=f"Publish the {self.kind}"
        )
