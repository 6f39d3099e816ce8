# The short run that benchmarks/ablation.py varies. It reads the bundled recipe's data.
output_dir: runs/ablation
data_dir: data
min_token_count: 8
model: {num_concepts: 3000}

sources:
  clips: {path: msrvtt/train, crowd_text: true}
  text: {path: text/sentences.jsonl.gz, where: {source: [msrvtt]}, crowd_text: true}

stages:
  concepts:
    shares: {clips: 40, text: 60}
    objective: {captions: 0, concepts: 1}
    sampling: {text_noise: 0.8, video_noise: 0.4}
    trainer: {max_steps: 150, per_device_train_batch_size: 64, learning_rate: 0.002, save_steps: 150}
  captions:
    shares: {clips: 60, text: 40}
    objective: {distillation: 0.1, distilled_captions: 4}
    sampling: {captions_per_video: 3}
    trainer: {max_steps: 120, learning_rate: 0.001, adam_beta2: 0.98, warmup_steps: 10, save_steps: 120}
