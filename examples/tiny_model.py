"""A language model small enough to train on a CPU, made on the spot.

It is taught to write tool calls, by imitating random ones, and nothing about which are right.
"""

import random

import torch
from transformers import Qwen2Tokenizer, Qwen3Config, Qwen3ForCausalLM
from trl.chat_template_utils import qwen3_training_chat_template

import envwire
import envwire.trl

LESSONS = 200


def make_tiny_model(target: str, folder: str) -> str:
    """Save a model and its tokenizer in `folder`, and return that."""
    torch.manual_seed(0)
    player = envwire.trl.environment_factory("triage", target=target)()
    with envwire.connect(target) as client:
        [triage] = [each for each in client.environments() if each.name == "triage"]
        names = sorted(tool.name for tool in triage.tools)
        chats = [_play_at_random(client, names, seed) for seed in range(LESSONS)]

    blank = Qwen2Tokenizer(eos_token="<|im_end|>", chat_template=qwen3_training_chat_template)
    tools = [getattr(player, name) for name in names]
    texts = [blank.apply_chat_template(chat, tools=tools, tokenize=False) for chat in chats]
    tokenizer = blank.train_new_from_iterator(
        texts, vocab_size=2000, new_special_tokens=["<|im_start|>"], show_progress=False
    )
    tokenizer.add_tokens(["<tool_call>", "</tool_call>", "<think>", "</think>"])

    model = Qwen3ForCausalLM(
        Qwen3Config(
            vocab_size=len(tokenizer),
            hidden_size=64,
            intermediate_size=128,
            num_hidden_layers=2,
            num_attention_heads=2,
            num_key_value_heads=2,
            head_dim=32,
            eos_token_id=tokenizer.eos_token_id,
            pad_token_id=tokenizer.pad_token_id,
        )
    )
    optimiser = torch.optim.AdamW(model.parameters(), lr=0.005)
    # At a steady rate, the model would favour whichever calls its last lessons made.
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, LESSONS)
    for chat in chats:
        lesson = tokenizer.apply_chat_template(
            chat, tools=tools, return_assistant_tokens_mask=True, return_tensors="pt"
        )
        labels = lesson["input_ids"].masked_fill(lesson["assistant_masks"] == 0, -100)
        model(lesson["input_ids"], labels=labels).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def _play_at_random(client: envwire.Client, tools: list[str], seed: int) -> list[dict[str, object]]:
    dice = random.Random(seed)
    episode = client.reset("triage", task="easy", seed=10**9 + seed)
    chat = [{"role": "user", "content": episode.observation.text}]
    while not episode.done:
        tool = dice.choice([*tools, "submit", "submit"])
        arguments = {"priority": f"P{dice.randrange(4)}"} if tool == "submit" else {}
        call = {"type": "function", "function": {"name": tool, "arguments": arguments}}
        reply = episode.step({"action_type": tool, **arguments}).observation.text
        chat.append({"role": "assistant", "content": "", "tool_calls": [call]})
        chat.append({"role": "tool", "content": reply})
    return [*chat, {"role": "assistant", "content": "Done."}]
