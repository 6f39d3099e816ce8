# The bundled checkpoint, part 4 of 6: the checker.
output_dir: runs/bundled-checker
data_dir: data
init_from: runs/bundled-styles/model
min_token_count: 5

sources:
  clips: {path: msrvtt/train, crowd_text: true}
  labelled_clips: {path: msrvtt_train.jsonl}
  actions: {path: actions.jsonl}
  pictures: {path: pictures.jsonl}
  web: {path: web.jsonl}
  coco: {path: coco/train, crowd_text: true}
  flickr8k: {path: flickr8k, crowd_text: true}
  screens: {path: screens}
  written: {path: written.txt}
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
      actions: 0.3
      pictures: 1.5
      web: 3.5
      coco: 10
      flickr8k: 4
      screens: 0.05
      written: 14
      video_text: 22
      sentences: 35
    objective: {captions: 0, checker: 1}
    trainer:
      max_steps: 3000
      per_device_train_batch_size: 768
      learning_rate: 0.002
      adam_beta2: 0.98
      weight_decay: 0.03
      warmup_steps: 50
      save_steps: 1000
      logging_steps: 200
