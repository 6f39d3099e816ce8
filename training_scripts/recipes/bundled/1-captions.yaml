# The bundled checkpoint, part 1 of 4: a new model learns to caption. docs/training.md lists the files in data_dir.
output_dir: runs/bundled
data_dir: data
min_token_count: 12

sources:
  clips: {path: msrvtt/train, crowd_text: true}
  images: {path: flickr8k, crowd_text: true}
  screens: {path: screens}
  msrvtt_text: {path: text/sentences.jsonl.gz, where: {source: [msrvtt]}, crowd_text: true}
  msvd_text: {path: text/sentences.jsonl.gz, where: {source: [msvd]}, crowd_text: true}
  sentences:
    path: text/sentences.jsonl.gz
    where: {source: [coco, flickr30k, activitynet, qvhighlights, vatex, youcook2]}
    style: plain
    crowd_text: true
validation: {path: msrvtt/validation}

stages:
  # The tagger learns without the decoder, at a small fraction of the cost for each example.
  concepts:
    shares: {clips: 16, images: 14, screens: 1, msrvtt_text: 28, msvd_text: 8, sentences: 33}
    objective: {captions: 0, concepts: 1}
    sampling: {text_noise: 0.8, video_noise: 0.4}
    trainer: {max_steps: 1000, per_device_train_batch_size: 128, learning_rate: 0.002, save_steps: 500, logging_steps: 100}
  captions:
    shares: {clips: 24, images: 9, screens: 2, msrvtt_text: 26, msvd_text: 12, sentences: 27}
    objective: {distillation: 0.1, distilled_captions: 4}
    trainer:
      max_steps: 2000
      learning_rate: 0.001
      adam_beta2: 0.98
      lr_scheduler_type: warmup_stable_decay
      lr_scheduler_kwargs: {num_decay_steps: 1000, decay_type: linear}
      warmup_steps: 50
