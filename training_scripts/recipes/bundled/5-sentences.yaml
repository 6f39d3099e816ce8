# The bundled checkpoint, part 5: the detailed style learns full sentences, from model-labelled and curated captions.
output_dir: runs/bundled-sentences
data_dir: data
init_from: runs/bundled-checker/model
min_token_count: 5
unsaid_words: [ass, cock]  # coarse words that begin harmless ones

sources:
  labelled_clips: {path: msrvtt_train.jsonl, style: detailed}
  actions: {path: actions.jsonl, style: detailed}
  sitting_and_standing: {path: sitting_and_standing.jsonl, style: detailed}
  pictures: {path: pictures.jsonl, style: detailed}
  coco: {path: coco.jsonl, style: detailed, crowd_text: true, curate: true}
  flickr8k: {path: flickr8k, style: detailed, crowd_text: true, curate: true}
  video_sentences:
    path: text/sentences.jsonl.gz
    where: {source: [activitynet, qvhighlights, vatex]}
    style: detailed
    crowd_text: true
    curate: true
  screens: {path: screens}
  clips: {path: msrvtt/train, style: consensus, crowd_text: true, curate: true}
  msrvtt_text: {path: text/sentences.jsonl.gz, where: {source: [msrvtt]}, style: consensus, crowd_text: true, curate: true}
  msvd_text: {path: text/sentences.jsonl.gz, where: {source: [msvd]}, style: consensus, crowd_text: true, curate: true}
  transcripts: {path: dense/youcook2_transcripts.json, crowd_text: true}
  triplets: {path: triplets/sentences.jsonl.gz, crowd_text: true, curate: true}
validation: {path: msrvtt_validation.jsonl}

stages:
  sentences:
    shares:
      labelled_clips: 17
      actions: 3.5
      sitting_and_standing: 2.5
      pictures: 12
      coco: 17
      flickr8k: 8
      video_sentences: 10
      screens: 0.8
      clips: 9
      msrvtt_text: 8
      msvd_text: 5
      transcripts: 4
      triplets: 3
    objective: {distillation: 0.01, distilled_captions: 2}
    sampling:
      captions_per_video: 3
      joined_rate: 0.015
      sequence_rate: 0.1
      speech_rate: 0.04
      triplet_rate: 1
      empty_video_rate: 0.005
      chosen_share: 0.3
      opposites: [[sitting down, standing up]]
    trainer:
      max_steps: 2600
      per_device_train_batch_size: 24
      learning_rate: 0.0008
      adam_beta2: 0.98
      weight_decay: 0.05
      lr_scheduler_type: warmup_stable_decay
      lr_scheduler_kwargs: {num_decay_steps: 2000, decay_type: linear}
      warmup_steps: 30
      save_steps: 250
      eval_steps: 2600
      logging_steps: 50
