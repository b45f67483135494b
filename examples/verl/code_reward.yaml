# GRPO on single answers, graded on the tests in each row's reward_model.ground_truth.
defaults:
  - ppo_trainer
  - _self_

hydra:
  searchpath:
    - pkg://verl.trainer.config

algorithm:
  adv_estimator: grpo

actor_rollout_ref:
  rollout:
    name: vllm
    n: 8

# It must be under `reward`: verl also accepts the key at the top level, and then ignores it.
reward:
  custom_reward_function:
    path: pkg://envwire_envs.code.reward
    name: compute_score
    reward_kwargs:
      # verl cannot read the tuple that is returned by default.
      return_dict: true
      # Without a server, each reward worker grades in a sandbox of its own.
      envwire_target: ${oc.env:ENVWIRE_TARGET,null}

trainer:
  logger: [console]
