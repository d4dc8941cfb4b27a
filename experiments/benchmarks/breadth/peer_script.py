"""What a PyG user writes in place of `gcn-jax train` and `predict`. Runs as `peer_script.py train|predict FOLDER`."""

import sys
from typing import Any

import numpy as np
import pandas
import torch
from torch_geometric import nn, utils

EPOCHS = 100


def read_tables(folder: str) -> tuple[Any, ...]:
    nodes, edges = pandas.read_csv(f"{folder}/nodes.csv", index_col="id"), pandas.read_csv(f"{folder}/edges.csv")
    ends = torch.from_numpy(np.stack([nodes.index.get_indexer(edges[end]) for end in ("source", "target")]))
    labels, x = torch.from_numpy(pandas.factorize(nodes.pop("kind"))[0]), torch.tensor(nodes.to_numpy(np.float32))
    return nodes.index, utils.to_undirected(ends), (x - x.mean(0)) / x.std(0), labels


def main(command: str, folder: str) -> None:
    ids, ends, x, labels = read_tables(folder)
    ends, weights = nn.conv.gcn_conv.gcn_norm(ends, num_nodes=len(x))
    a_hat = utils.to_torch_csr_tensor(ends, weights, len(x))
    model = nn.GCN(x.shape[1], 64, 2, int(labels.max()) + 1, 0.5, normalize=False)
    if command == "train":
        optimizer, fifths = (
            torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4, fused=True),
            torch.arange(len(x)) % 5,
        )
        for _ in range(EPOCHS):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model.train()(x, a_hat)[fifths < 3], labels[fifths < 3]).backward()
            optimizer.step()
            with torch.no_grad():
                torch.nn.functional.cross_entropy(model.eval()(x, a_hat)[fifths == 3], labels[fifths == 3]).item()
        torch.save(model.state_dict(), f"{folder}/model.pt")
    else:
        model.load_state_dict(torch.load(f"{folder}/model.pt"))
    with torch.no_grad():
        pandas.DataFrame(model.eval()(x, a_hat).softmax(1).numpy(), ids).to_csv(f"{folder}/peer.csv")


if __name__ == "__main__":
    main(*sys.argv[1:])
