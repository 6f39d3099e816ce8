"""Running a recipe from its data to a saved model."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

import torch
from accelerate.state import AcceleratorState
from huggingface_hub.constants import HF_ASSETS_CACHE
from transformers import TrainerState, TrainingArguments, set_seed
from transformers.trainer import TRAINER_STATE_NAME

from ..bundled import locate_model
from ..configuration_video_captioning import VideoCaptioningConfig
from ..limits import check_count
from ..modeling_video_captioning import VideoCaptioningModel
from ..processing_video_captioning import VideoCaptioningProcessor
from .cache import FeatureCache, digest
from .card import write_card
from .checking import CheckerCollator, CheckerExamples, CheckerObjective, add_checker
from .curation import curate
from .embedding import Embedder
from .examples import CenteredFeatures, Example, validation_examples
from .groups import Group, fingerprint_text
from .judge import CaptionJudge
from .mixture import Corpus, Mixture
from .new_model import add_boundary_head, add_skills, build_model, count_tokens, fit_tables
from .objective import TrainingObjective
from .packing import Packer
from .recipe import Recipe, Stage
from .resuming import claim_folder, last_checkpoint
from .self_critical import SelfCritical
from .sources import load_groups
from .stand_ins import fit_stand_ins
from .trainer import CaptionTrainer

logger = logging.getLogger(__name__)

DEFAULT_CACHE_DIR = Path(HF_ASSETS_CACHE) / "video-captioning"
DEFAULT_ARGUMENTS = {
    "max_steps": 1000,
    "per_device_train_batch_size": 16,
    "per_device_eval_batch_size": 32,
    "learning_rate": 1e-3,
    "warmup_steps": 0.03,
    "logging_steps": 25,
    "save_steps": 100,
    "save_total_limit": 2,
    "eval_steps": 500,
    "report_to": "none",
}
UNSUPPORTED_ARGUMENTS = {
    "num_train_epochs": "examples are drawn from a mixture, so set max_steps",
    "label_smoothing_factor": "set objective.label_smoothing",
    **dict.fromkeys(("gradient_checkpointing", "activation_checkpointing"), "lower the batch size to save memory"),
}
# Changing these does not change what a step does, so a run may resume with new values.
RESUMABLE_ARGUMENTS = {"max_steps", "logging_steps", "save_steps", "save_total_limit", "eval_steps", "disable_tqdm"}


def train(recipe: Recipe) -> Path:
    """Train every stage, continuing from any checkpoints in `output_dir`, and return the final model's folder."""
    arguments = {name: _training_arguments(recipe, name) for name in recipe.stages}
    set_seed(recipe.seed)
    model, processor = _load_model(recipe.init_from) if recipe.init_from else build_model(recipe.model)
    if unknown := model.generation_config.update(**recipe.generation):
        raise ValueError(f"The recipe's generation section has unknown settings: {', '.join(unknown)}.")
    model.generation_config.validate(strict=True)
    if model.generation_config.num_beams < 1:
        raise ValueError("The recipe's generation.num_beams must be at least 1.")

    embedder = Embedder(model, processor, FeatureCache(recipe.cache_dir or DEFAULT_CACHE_DIR), recipe.num_frames)
    corpora = {}
    for name, source in recipe.sources.items():
        groups = load_groups(source, recipe.data_dir, embedder, recipe.timeline_frames)
        if source.curate and not (groups := curate(groups, source.style, embedder)):
            raise ValueError(f"{source.path}: no caption is left once it is curated.")
        corpora[name] = Corpus(groups, source.style, CaptionJudge([group.captions for group in groups]))
        videos, captions = sum(bool(group.video_key) for group in groups), sum(len(group.captions) for group in groups)
        logger.info("%s: %d captions, %s", name, captions, f"{videos} videos" if videos else "text only")
    held_out = load_groups(recipe.validation, recipe.data_dir, embedder) if recipe.validation else []
    groups = [group for corpus in corpora.values() for group in corpus.groups]
    if not recipe.init_from:
        fit_tables(model, embedder, groups)
    token_counts = count_tokens(processor, groups)
    if not all(stage.objective.checker for stage in recipe.stages.values()):  # which teach the decoder no word
        common = [token for token, count in token_counts.items() if count >= recipe.min_token_count]
        model.vocabulary.speakable[common] = True
    if recipe.unsaid_words:
        model.vocabulary.speakable[[ids[0] for ids in processor.word_ids(recipe.unsaid_words)]] = False
    speakable = model.vocabulary.speakable.clone()

    features = CenteredFeatures(embedder.cache, model)
    validation = validation_examples(held_out, features)
    record = recipe.model_dump(mode="json", include={"seed", "init_from", "model", "min_token_count"})
    record["data"] = _data_fingerprint(recipe, groups)
    histories = {}
    for number, (name, stage) in enumerate(recipe.stages.items()):
        logger.info("Stage %s", name)
        settings = stage.model_dump(mode="json", exclude={"trainer": RESUMABLE_ARGUMENTS})
        with arguments[name].main_process_first(local=False):
            claim_folder(recipe.output_dir / name, {**record, "settings": settings})
        seed = recipe.seed * len(recipe.stages) + number
        sources = [corpus.groups for corpus in corpora.values()]
        stand_ins = fit_stand_ins(sources, embedder) if stage.sampling.fitted_stand_ins else None
        mixture = Mixture(corpora, features, stage, seed, _example_count(arguments[name]), stand_ins)
        set_seed(arguments[name].seed)
        if stage.objective.checker and not model.config.has_checker:
            add_checker(model, token_counts, recipe.min_token_count)
        histories[name] = _train_stage(model, processor, stage, arguments[name], mixture, validation)
        record["earlier stages"] = [*record.get("earlier stages", []), [settings, arguments[name].max_steps]]

    model.vocabulary.speakable.copy_(speakable)  # a stage that was done already has loaded its own
    folder = recipe.output_dir / "model"
    if embedder.state.is_main_process:
        model.save_pretrained(folder, half=not model.config.self_contained)
        processor.save_pretrained(folder)
        write_card(folder, recipe, model.config, {name: corpus.groups for name, corpus in corpora.items()}, histories)
        logger.info("Saved the model in %s", folder)
    return folder


def _load_model(name: str) -> tuple[VideoCaptioningModel, VideoCaptioningProcessor]:
    source = locate_model(name)
    model = VideoCaptioningModel.from_pretrained(source, dtype=torch.float32)
    if not model.config.lora_rank:
        model.add_lora(VideoCaptioningConfig.lora_rank)
    return model, VideoCaptioningProcessor.from_pretrained(source)


def _training_arguments(recipe: Recipe, name: str) -> TrainingArguments:
    settings, objective = recipe.stages[name].trainer, recipe.stages[name].objective
    if unknown := settings.keys() - {field.name for field in dataclasses.fields(TrainingArguments)}:
        raise ValueError(f"Stage {name} has unknown trainer settings: {', '.join(sorted(unknown))}.")
    for key, reason in UNSUPPORTED_ARGUMENTS.items():
        if settings.get(key):
            raise ValueError(f"Stage {name} cannot use {key}: {reason}.")
    for key in ("max_steps", "per_device_train_batch_size", "gradient_accumulation_steps"):
        check_count(f"In stage {name}, {key}", settings.get(key, 1))
    on_cpu = settings.get("use_cpu") or not torch.accelerator.is_available()
    defaults = {
        "seed": recipe.seed,
        "eval_strategy": "steps" if recipe.validation and not objective.checker else "no",
        "use_cpu": on_cpu,
        "dataloader_pin_memory": not on_cpu,
        "bf16": _has_fast_bfloat16(on_cpu) and (objective.uses_decoder or bool(objective.checker)),
    }
    required = {
        "output_dir": str(recipe.output_dir / name),
        "train_sampling_strategy": "sequential",  # the mixture shuffles
        "remove_unused_columns": False,
        "prediction_loss_only": True,
        "ddp_find_unused_parameters": True,  # a batch of text has no regions
        "ddp_broadcast_buffers": False,
    }
    arguments = TrainingArguments(**DEFAULT_ARGUMENTS | defaults | settings | required)
    # One process takes one GPU: DataParallel would split a packed batch's rows and videos apart.
    arguments._n_gpu = min(arguments.n_gpu, 1)
    return arguments


def _has_fast_bfloat16(on_cpu: bool) -> bool:
    if on_cpu:
        return torch.cpu._is_avx512_bf16_supported()
    return torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)


def _example_count(arguments: TrainingArguments) -> int:
    batches = arguments.max_steps * arguments.gradient_accumulation_steps * arguments.world_size
    return batches * arguments.train_batch_size


def _train_stage(
    model: VideoCaptioningModel,
    processor: VideoCaptioningProcessor,
    stage: Stage,
    arguments: TrainingArguments,
    mixture: Mixture,
    validation: Sequence[Example],
) -> list[dict[str, float]]:
    """Train one stage, or load its result, and return its log."""
    AcceleratorState._reset_state()  # or accelerate would refuse a precision other than the first stage's
    add_skills(model, mixture.skills())
    if stage.objective.boundaries:
        add_boundary_head(model)
    trainer = _build_trainer(model, processor, stage, arguments, mixture, validation)
    checkpoint = last_checkpoint(Path(arguments.output_dir))
    steps_done = int(checkpoint.name.removeprefix("checkpoint-")) if checkpoint else 0
    if steps_done > arguments.max_steps:
        raise ValueError(f"{checkpoint} is already past max_steps ({arguments.max_steps}). Choose another output_dir.")
    if steps_done < arguments.max_steps:
        trainer.train(resume_from_checkpoint=str(checkpoint) if checkpoint else None)
        return trainer.state.log_history
    state = TrainerState.load_from_json(f"{checkpoint}/{TRAINER_STATE_NAME}")
    best = state.best_model_checkpoint
    trainer._load_from_checkpoint(best if best and arguments.load_best_model_at_end else str(checkpoint))
    return state.log_history


def _build_trainer(
    model: VideoCaptioningModel,
    processor: VideoCaptioningProcessor,
    stage: Stage,
    arguments: TrainingArguments,
    mixture: Mixture,
    validation: Sequence[Example],
) -> CaptionTrainer:
    if stage.objective.checker:
        objective = CheckerObjective(model, stage.objective)
        return CaptionTrainer(objective, arguments, CheckerCollator(processor), CheckerExamples(mixture))
    judge = CaptionJudge([group.captions for corpus in mixture.corpora for group in corpus.groups])
    packer = Packer(model, processor)
    self_critical = SelfCritical(model, packer, judge, stage.objective, arguments.device)
    losses = TrainingObjective(model, stage.objective, packer, self_critical)
    return CaptionTrainer(losses, arguments, packer, mixture, validation or None)


def _data_fingerprint(recipe: Recipe, groups: Sequence[Group]) -> str:
    styles = repr([source.style for source in recipe.sources.values()])
    return digest(styles, *(digest(fingerprint_text(group)) for group in groups)).hex()
