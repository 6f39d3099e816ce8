# The bundled checkpoint, part 4 of 4: the checker.
output_dir: runs/bundled-checker
data_dir: data
init_from: runs/bundled-styles/model
min_token_count: 5

sources:
  clips: {path: msrvtt/train, crowd_text: true}
  labelled_clips: {path: msrvtt_train.jsonl}
  coco: {path: coco.jsonl, crowd_text: true}
  flickr8k: {path: flickr8k, crowd_text: true}
  video_text: {path: text/sentences.jsonl.gz, where: {source: [msrvtt, msvd]}, crowd_text: true}
  sentences:
    path: text/sentences.jsonl.gz
    where: {source: [coco, flickr30k, activitynet, qvhighlights, vatex, youcook2]}
    crowd_text: true

stages:
  checker:
    shares:
      clips: 7
      labelled_clips: 2.5
      coco: 10
      flickr8k: 4
      video_text: 22
      sentences: 35
    objective: {captions: 0, checker: 1}
    trainer:
      max_steps: 2000
      per_device_train_batch_size: 256
      learning_rate: 0.0015
      adam_beta2: 0.98
      weight_decay: 0.03
      warmup_steps: 50
      save_steps: 1000
      logging_steps: 200
