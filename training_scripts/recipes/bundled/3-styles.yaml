# The bundled checkpoint, part 3 of 4: more cross-entropy on every task, then self-critical training.
output_dir: runs/bundled-styles
data_dir: data
init_from: runs/bundled-events/model
min_token_count: 12
# Coarse words that begin harmless ones, and real people, whom a caption should not name from their looks.
unsaid_words: [
  ass, cock, Abraham, Adele, Alex, Andy, Arnold, Barack, Ben, Britney, Bruce, Bryant, Chris, Clinton,
  Conan, Cruz, David, Donald, Edward, Ellen, Elvis, Fallon, George, Gordon, Hillary, Jackson,
  James, Jennifer, Jim, Jimmy, Joe, John, Johnny, Jordan, Justin, Katy, Kimmel, Leonardo, Letterman, Michael, Morgan,
  Murray, Obama, Paul, Putin, Ramsay, Rihanna, Robert, Steve, Taylor, Ted, bill, trump,
]

sources:
  clips: {path: msrvtt/train, crowd_text: true}
  screens: {path: screens}
  msrvtt_text: {path: text/sentences.jsonl.gz, where: {source: [msrvtt]}, crowd_text: true}
  msvd_text: {path: text/sentences.jsonl.gz, where: {source: [msvd]}, crowd_text: true}
  images: {path: flickr8k, crowd_text: true}
  sentences:
    path: text/sentences.jsonl.gz
    where: {source: [coco, qvhighlights, vatex]}
    style: plain
    crowd_text: true
  transcripts: {path: dense/youcook2_transcripts.json, crowd_text: true}
  triplets: {path: triplets/sentences.jsonl.gz, where: {source: [msvd, msrvtt]}, crowd_text: true}

stages:
  captions:
    shares: {clips: 26, screens: 1, msrvtt_text: 32, msvd_text: 11, images: 7, sentences: 15, transcripts: 5, triplets: 3}
    objective: {distillation: 0.1, distilled_captions: 2}
    sampling: {captions_per_video: 6, joined_rate: 0.03, sequence_rate: 0.15, speech_rate: 0.05, chosen_share: 0.3}
    trainer:
      max_steps: 1500
      learning_rate: 0.0007
      adam_beta2: 0.98
      lr_scheduler_type: warmup_stable_decay
      lr_scheduler_kwargs: {num_decay_steps: 1100, decay_type: linear}
      warmup_steps: 20
  styles:
    shares: {clips: 42, screens: 1, msrvtt_text: 28, msvd_text: 17, images: 5, transcripts: 4, triplets: 3}
    objective: {captions: 0.2, self_critical: 1, specificity: 0.3}
    sampling: {captions_per_video: 1, joined_rate: 0.02, sequence_rate: 0.1, speech_rate: 0.1, chosen_share: 0.2}
    trainer: {max_steps: 120, learning_rate: 0.0003, adam_beta2: 0.98, warmup_steps: 10}
