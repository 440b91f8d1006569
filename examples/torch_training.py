"""A PyTorch training loop on several ranks. The six marked lines are all that tensorbaton adds.

    python examples/torch_training.py [--ring]
    mpirun -n 2 python examples/torch_training.py
    torchrun --nproc-per-node 2 examples/torch_training.py

Each step averages the gradients over all ranks. The ranks have unequal amounts of data. One that has run out
abstains with weight 0, and still applies the others' gradients. That gives the parameters of
`DistributedDataParallel` under `join(divide_by_initial_world_size=False)`.

With `--ring`, a rank averages only with the one before it. It then averages its parameters, since models that
shared only some gradients would drift apart.
"""

import argparse

import torch

import tensorbaton as tb  # added


def new_model():
    torch.manual_seed(0)  # the same on every rank
    model = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
    return model, torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)


def batches_of(rank):
    points = torch.randn(150 + 30 * rank, 16, 8, generator=torch.Generator().manual_seed(rank))
    return [(batch, batch[:, :1].sin() + batch[:, 1:2]) for batch in points]


def train(group, graph):
    model, optimiser = new_model()
    batches, steps = batches_of(group.rank), len(batches_of(group.size - 1))
    with group.add_segment(0, sum(map(torch.numel, model.parameters())), topology=graph) as segment:  # added
        for step in range(steps):
            optimiser.zero_grad(set_to_none=False)
            if step < len(batches):  # added
                inputs, targets = batches[step]
                torch.nn.functional.mse_loss(model(inputs), targets).backward()
            tensors = [p.grad if graph == "all" else p for p in model.parameters()]  # added
            segment.exchange(tensors, out=tensors, weight=step < len(batches))  # added
            optimiser.step()
    return model.state_dict()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--ring", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(1)
    states = tb.launch(train, options.ranks, "ring" if options.ring else "all")  # added
    model, _ = new_model()
    model.load_state_dict(states[0])
    inputs, targets = map(torch.cat, zip(*batches_of(9), strict=True))
    print(f"loss on new data: {torch.nn.functional.mse_loss(model(inputs), targets):.4f}\n", end="")
