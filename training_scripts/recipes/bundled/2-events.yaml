# The bundled checkpoint, part 2 of 4: event boundaries, time tokens, speech and triplets.
output_dir: runs/bundled-events
data_dir: data
init_from: runs/bundled/model
min_token_count: 12

sources:
  clips: {path: msrvtt/train, crowd_text: true}
  screens: {path: screens}
  msrvtt_text: {path: text/sentences.jsonl.gz, where: {source: [msrvtt]}, crowd_text: true}
  msvd_text: {path: text/sentences.jsonl.gz, where: {source: [msvd]}, crowd_text: true}
  activitynet: {path: dense/activitynet_train.json, style: plain, crowd_text: true}
  youcook2: {path: dense/youcook2.json, style: plain, crowd_text: true}
  transcripts: {path: dense/youcook2_transcripts.json, crowd_text: true}
  triplets: {path: triplets/sentences.jsonl.gz, where: {source: [msvd, msrvtt]}, crowd_text: true}

stages:
  boundaries:
    shares: {clips: 70, activitynet: 20, youcook2: 10}
    objective: {captions: 0, boundaries: 1}
    sampling: {joined_rate: 1, sequence_rate: 1, video_noise: 0.1}
    trainer: {max_steps: 500, learning_rate: 0.004, save_steps: 500, logging_steps: 50}
  events:
    shares: {clips: 26, screens: 1, msrvtt_text: 20, msvd_text: 7, activitynet: 6, youcook2: 6, transcripts: 22, triplets: 12}
    objective: {distillation: 0.1, distilled_captions: 2}
    sampling: {joined_rate: 0.2, sequence_rate: 0.25, speech_rate: 0.15, chosen_share: 0.25}
    trainer:
      max_steps: 800
      per_device_train_batch_size: 12
      learning_rate: 0.0006
      adam_beta2: 0.98
      lr_scheduler_type: warmup_stable_decay
      lr_scheduler_kwargs: {num_decay_steps: 400, decay_type: linear, min_lr_ratio: 0.2}
      warmup_steps: 20
