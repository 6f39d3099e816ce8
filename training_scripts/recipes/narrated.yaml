# Pretrain on a folder of narrated videos that have no labels: pass sources.narrated.path=FOLDER.
# Half of the examples predict the timed transcript from the frames, and half recover masked spans of it.
output_dir: runs/narrated
init_from: bundled

sources:
  narrated: {path: narrated, narrated: true}

stages:
  pretraining:
    sampling: {sequence_rate: 0.5}
    trainer: {max_steps: 1000, per_device_train_batch_size: 8, learning_rate: 0.0003}
