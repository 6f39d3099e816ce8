# The bundled checkpoint, part 3 of 3: self-critical training sets the styles apart, and cross-entropy keeps the rest.
output_dir: runs/bundled-styles
data_dir: data
init_from: runs/bundled-events/model
min_token_count: 12
# Coarse words that begin harmless ones, and real people, whom a caption should not name from their looks.
unsaid_words: [
  ass, cock, Abraham, Adele, Alex, Andy, Arnold, Barack, Ben, Britney, Bruce, Bryant, Chris, Clinton,
  Conan, Cruz, David, Donald, Edward, Ellen, Elvis, Fallon, George, Gordon, Hillary, Jackson,
  James, Jennifer, Jim, Jimmy, Joe, John, Johnny, Jordan, Justin, Katy, Kimmel, Leonardo, Letterman, Michael, Morgan,
  Murray, Obama, Paul, Putin, Ramsay, Rihanna, Robert, Steve, Taylor, Ted, trump,
]

sources:
  clips: {path: msrvtt/train, crowd_text: true}
  screens: {path: screens}
  msrvtt_text: {path: text/sentences.jsonl.gz, where: {source: [msrvtt]}, crowd_text: true}
  msvd_text: {path: text/sentences.jsonl.gz, where: {source: [msvd]}, crowd_text: true}
  images: {path: flickr8k, crowd_text: true}
  transcripts: {path: dense/youcook2_transcripts.json, crowd_text: true}
  triplets: {path: triplets/sentences.jsonl.gz, where: {source: [msvd, msrvtt]}, crowd_text: true}

stages:
  styles:
    shares: {clips: 42, screens: 1, msrvtt_text: 30, msvd_text: 13, images: 7, transcripts: 4, triplets: 3}
    objective: {captions: 0.15, self_critical: 1, specificity: 0.3, samples_per_video: 5}
    sampling: {captions_per_video: 1, joined_rate: 0.02, sequence_rate: 0.1, speech_rate: 0.1, chosen_share: 0.2}
    trainer:
      max_steps: 150
      learning_rate: 0.0003
      adam_beta2: 0.98
      lr_scheduler_type: constant_with_warmup
      warmup_steps: 10
      save_steps: 50
      save_total_limit: 30
      logging_steps: 10
