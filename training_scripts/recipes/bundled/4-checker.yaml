# The bundled checkpoint, part 4: the tagger meets more pictures, and the checker is trained.
output_dir: runs/bundled-checker
data_dir: data
init_from: runs/bundled-styles/model
min_token_count: 6

sources:
  clips: {path: msrvtt/train, crowd_text: true}
  labelled_clips: {path: msrvtt_train.jsonl}
  actions: {path: actions.jsonl}
  pictures: {path: pictures.jsonl}
  coco: {path: coco.jsonl, crowd_text: true}
  flickr8k: {path: flickr8k, crowd_text: true}
  screens: {path: screens}
  video_text: {path: text/sentences.jsonl.gz, where: {source: [msrvtt, msvd]}, crowd_text: true}
  sentences:
    path: text/sentences.jsonl.gz
    where: {source: [coco, flickr30k, activitynet, qvhighlights, vatex, youcook2]}
    crowd_text: true

stages:
  concepts:
    shares: {clips: 10, labelled_clips: 8, actions: 2, pictures: 7, coco: 20, flickr8k: 8, screens: 0.5, video_text: 22, sentences: 22}
    objective: {captions: 0, concepts: 1}
    sampling: {text_noise: 0.8, video_noise: 0.4}
    trainer: {max_steps: 700, per_device_train_batch_size: 128, learning_rate: 0.001, save_steps: 700, logging_steps: 100}
  checker:
    shares: {clips: 13, labelled_clips: 5, actions: 0.5, pictures: 3.5, coco: 11, flickr8k: 7, screens: 0.1, video_text: 20, sentences: 40}
    objective: {captions: 0, checker: 1}
    trainer:
      max_steps: 2200
      per_device_train_batch_size: 256
      learning_rate: 0.0015
      adam_beta2: 0.98
      weight_decay: 0.02
      warmup_steps: 50
      save_steps: 500
      logging_steps: 100
