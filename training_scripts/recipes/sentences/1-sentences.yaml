# Full sentences, part 1 of 2: the detailed style learns full sentences, from model-labelled and curated captions.
output_dir: runs/sentences
data_dir: data
init_from: bundled
min_token_count: 5
unsaid_words: [ass, cock]  # coarse words that begin harmless ones

sources:
  labelled_clips: {path: msrvtt_train.jsonl, style: detailed}
  sitting_and_standing: {path: sitting_and_standing.jsonl, style: detailed}
  written: {path: written.txt, style: detailed}
  coco_sentences: {path: coco.jsonl, style: detailed, crowd_text: true, curate: true}
  coco: {path: coco.jsonl, style: plain, crowd_text: true}
  flickr8k: {path: flickr8k, style: plain, crowd_text: true}
  sentences:
    path: text/sentences.jsonl.gz
    where: {source: [coco, flickr30k, activitynet, qvhighlights, vatex, youcook2]}
    style: plain
    crowd_text: true
  screens: {path: screens}
  clips: {path: msrvtt/train, style: consensus, crowd_text: true, curate: true}
  msrvtt_text: {path: text/sentences.jsonl.gz, where: {source: [msrvtt]}, style: consensus, crowd_text: true, curate: true}
  msvd_text: {path: text/sentences.jsonl.gz, where: {source: [msvd]}, style: consensus, crowd_text: true, curate: true}
  transcripts: {path: dense/youcook2_transcripts.json, crowd_text: true}
  triplets: {path: triplets/sentences.jsonl.gz, crowd_text: true, curate: true}

stages:
  sentences:
    shares:
      labelled_clips: 24
      sitting_and_standing: 2.5
      written: 34
      coco_sentences: 10
      coco: 1
      flickr8k: 1
      sentences: 1
      screens: 0.4
      clips: 5
      msrvtt_text: 9
      msvd_text: 4
      transcripts: 1.5
      triplets: 2.5
    objective: {distillation: 0.01, distilled_captions: 1}
    sampling:
      captions_per_video: 2
      fitted_stand_ins: true
      joined_rate: 0.015
      sequence_rate: 0.1
      speech_rate: 0.04
      triplet_rate: 1
      empty_video_rate: 0.005
      chosen_share: 0.3
      opposites: [[sitting down, standing up]]
    trainer:
      max_steps: 1150
      per_device_train_batch_size: 24
      learning_rate: 0.0008
      adam_beta2: 0.98
      weight_decay: 0.05
      lr_scheduler_type: warmup_stable_decay
      lr_scheduler_kwargs: {num_decay_steps: 750, decay_type: linear}
      warmup_steps: 25
      save_steps: 100
      logging_steps: 50
