# GRPO on whole episodes. Give the model and the data files on the command line.
defaults:
  - ppo_trainer
  - _self_

hydra:
  searchpath:
    - pkg://verl.trainer.config

algorithm:
  adv_estimator: grpo

data:
  # Holds the tools and the first observation. verl cuts the start off a longer prompt.
  max_prompt_length: 4096
  # Holds every later turn, the environment's as well as the model's.
  max_response_length: 8192

actor_rollout_ref:
  rollout:
    name: vllm
    n: 8
    agent:
      agent_loop_config_path: examples/verl/agent_loop.yaml
    multi_turn:
      enable: true
      # How the model writes tool calls. This suits Qwen2.5 and Qwen3.
      format: hermes
      # verl drops a turn's later calls. They are applied in order.
      max_parallel_calls: 8

trainer:
  logger: [console]
