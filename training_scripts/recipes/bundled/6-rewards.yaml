# The bundled checkpoint, part 6 of 6: the detailed style learns from its fit to the frames, and the concise one from CIDEr-D.
output_dir: runs/bundled-rewards
data_dir: data
init_from: runs/bundled-sentences/model
min_token_count: 12
unsaid_words: [ass, cock]

sources:
  labelled_clips: {path: msrvtt_train.jsonl, style: detailed}
  actions: {path: actions.jsonl, style: detailed}
  sitting_and_standing: {path: sitting_and_standing.jsonl, style: detailed}
  pictures: {path: pictures.jsonl, style: detailed}
  web: {path: web.jsonl, style: detailed}
  written: {path: written.txt, style: detailed}
  coco_sentences: {path: coco/train, style: detailed, crowd_text: true, curate: true}
  screens: {path: screens}
  clips: {path: msrvtt/train, style: consensus, crowd_text: true, curate: true}
  msrvtt_text: {path: text/sentences.jsonl.gz, where: {source: [msrvtt]}, style: consensus, crowd_text: true, curate: true}
  msvd_text: {path: text/sentences.jsonl.gz, where: {source: [msvd]}, style: consensus, crowd_text: true, curate: true}
  transcripts: {path: dense/youcook2_transcripts.json, style: concise, crowd_text: true}
  triplets: {path: triplets/sentences.jsonl.gz, crowd_text: true, curate: true}

stages:
  rewards:
    shares:
      labelled_clips: 16
      actions: 2
      sitting_and_standing: 1.5
      pictures: 6
      web: 17
      written: 12
      coco_sentences: 9
      screens: 0.5
      clips: 13
      msrvtt_text: 13
      msvd_text: 8
      transcripts: 1
      triplets: 1
    objective:
      captions: 0.3
      self_critical: 1
      samples_per_video: 6
      max_sample_tokens: 22
      fit: 10
      fluency: 0.3
      specificity: 0.03
      drift: 0.1
    sampling:
      captions_per_video: 1
      fitted_stand_ins: true
      joined_rate: 0.005
      sequence_rate: 0.1
      speech_rate: 0.02
      triplet_rate: 1
      empty_video_rate: 0
      chosen_share: 0.3
      opposites: [[sitting down, standing up]]
    trainer:
      max_steps: 600
      per_device_train_batch_size: 128
      learning_rate: 0.0003
      adam_beta2: 0.98
      lr_scheduler_type: constant_with_warmup
      warmup_steps: 10
      logging_steps: 50
