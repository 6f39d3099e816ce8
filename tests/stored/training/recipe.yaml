output_dir: run
cache_dir: cache
model:
  {vision_backbone: siglip, text_backbone: gpt2, fusion_size: 8, fusion_intermediate_size: 8, fusion_layers: 1,
   fusion_heads: 2, num_queries: 2, region_grid: 2, tagger_size: 8, num_tags: 2, lora_rank: 2, lora_alpha: 8}
sources:
  clips: {path: clips}
  sentences: {path: sentences.txt}
  events: {path: events.json, videos: long}
stages:
  captions:
    trainer: {max_steps: 6, save_steps: 4, logging_steps: 1, per_device_train_batch_size: 6, learning_rate: 0.01,
              use_cpu: true, bf16: false, disable_tqdm: true}
