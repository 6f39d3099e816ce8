# Full sentences, part 2 of 2: the detailed style learns from the checker's choices, and the concise one from CIDEr-D.
output_dir: runs/choices
data_dir: data
init_from: runs/sentences/model
min_token_count: 12
unsaid_words: [ass, cock]

sources:
  labelled_clips: {path: msrvtt_train.jsonl, style: detailed}
  sitting_and_standing: {path: sitting_and_standing.jsonl, style: detailed}
  screens: {path: screens}
  written: {path: written.txt, style: detailed}
  coco_sentences: {path: coco.jsonl, style: detailed, crowd_text: true, curate: true}
  clips: {path: msrvtt/train, style: consensus, crowd_text: true, curate: true}
  msvd_text: {path: text/sentences.jsonl.gz, where: {source: [msvd]}, style: consensus, crowd_text: true, curate: true}
  transcripts: {path: dense/youcook2_transcripts.json, style: concise, crowd_text: true}

stages:
  choices:
    shares:
      labelled_clips: 36
      sitting_and_standing: 4
      coco_sentences: 8
      written: 6
      screens: 1
      clips: 30
      msvd_text: 10
      transcripts: 3
    objective: {captions: 0.8, choices: 0.5, self_critical: 3, samples_per_video: 4, max_sample_tokens: 14}
    sampling:
      captions_per_video: 1
      sequence_rate: 0
      fitted_stand_ins: true
      empty_video_rate: 0
      chosen_share: 0.3
      opposites: [[sitting down, standing up]]
    trainer:
      max_steps: 100
      per_device_train_batch_size: 20
      learning_rate: 0.0002
      adam_beta2: 0.98
      warmup_steps: 5
      logging_steps: 20
      save_steps: 25
