# Adapt the bundled model to a folder of captioned videos: pass sources.clips.path=FOLDER.
output_dir: runs/finetuned
init_from: bundled

sources:
  clips: {path: clips}

stages:
  captions:
    objective: {concepts: 0.2}
    trainer: {max_steps: 100, learning_rate: 0.0003}
