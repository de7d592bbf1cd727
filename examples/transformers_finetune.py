"""Fine-tunes distilgpt2 for a few steps with Hugging Face's Trainer.

python examples/transformers_finetune.py && stepscope report finetuned/stepscope
"""

from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

import stepscope
from stepscope.integrations.transformers import StepscopeCallback

MODEL = "distilbert/distilgpt2"


def main():
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    texts = (f"Twice {n} is {2 * n}." for n in range(10, 50))
    data = [
        {"input_ids": ids, "labels": ids} for ids in (tokenizer(text).input_ids for text in texts)
    ]
    arguments = TrainingArguments(
        "finetuned",
        max_steps=5,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        logging_steps=1,
        save_strategy="no",
        optim="sgd",
        report_to=[],
    )
    observers = [
        stepscope.ProfilerObserver(stepscope.step_range(2, 3)),
        stepscope.TensorBoardObserver("tb"),
    ]
    model = AutoModelForCausalLM.from_pretrained(MODEL)
    Trainer(
        model, arguments, train_dataset=data, callbacks=[StepscopeCallback(observers=observers)]
    ).train()


if __name__ == "__main__":
    main()
