"""Appendix D.1: the learned baselines. Each replaces the transformer, and keeps PMT's embedding and output layer."""

import torch
from torch import Tensor, nn

from ml.pmt.config import RNN_LAYERS, ModelConfig
from ml.pmt.model import PMT, KVCache, Transformer, attention


class LSTMBackbone(nn.Module):
    """The paper's LSTM, and BiLSTM for imputation."""

    def __init__(self, config: ModelConfig, dropout: float) -> None:
        super().__init__()
        embedding_size, hidden_size, _, _ = config.dimensions
        layers, bidirectional = RNN_LAYERS["lstm"], config.bidirectional
        self.rnn = nn.LSTM(
            embedding_size, hidden_size, layers, batch_first=True, dropout=dropout, bidirectional=bidirectional
        )
        state_size = hidden_size * (1 + bidirectional)
        self.output = nn.Sequential(nn.Linear(state_size, embedding_size), nn.LayerNorm(embedding_size))

    def forward(self, x: Tensor, cache: KVCache | None = None) -> Tensor:
        """[B, N, D] to [B, N, D]. The cache holds the hidden and cell states, as [B, 2, layers, H]."""
        state = cache.tensors[self].movedim(0, 2).contiguous().unbind() if cache and cache.length else None
        states, last_state = self.rnn(x, state)
        if cache:
            cache.tensors[self] = torch.stack(last_state).movedim(2, 0)
        return self.output(states)


class DeepMoveBackbone(nn.Module):
    """Feng et al. (2018): a GRU whose state attends to its history. Test people are new, so nobody is embedded."""

    def __init__(self, config: ModelConfig, dropout: float) -> None:
        super().__init__()
        embedding_size, hidden_size, _, _ = config.dimensions
        layers, bidirectional = RNN_LAYERS["deepmove"], config.bidirectional
        self.causal = not bidirectional
        self.rnn = nn.GRU(
            embedding_size, hidden_size, layers, batch_first=True, dropout=dropout, bidirectional=bidirectional
        )
        state_size = hidden_size * (1 + bidirectional)
        self.history = nn.Sequential(nn.Linear(embedding_size, state_size), nn.Tanh())
        self.output = nn.Sequential(nn.Linear(2 * state_size, embedding_size), nn.LayerNorm(embedding_size))

    def forward(self, x: Tensor, cache: KVCache | None = None) -> Tensor:
        """[B, N, D] to [B, N, D]. The cache holds the hidden state, as [B, layers, H], and the history."""
        state = cache.tensors[self].movedim(0, 1).contiguous() if cache and cache.length else None
        states, last_state = self.rnn(x, state)
        history = self.history(x)[:, None]  # one head
        if cache:
            cache.tensors[self] = last_state.movedim(1, 0)
        context = attention(states[:, None], history, history, self.causal, self.history, cache)
        return self.output(torch.cat([states, context[:, 0]], dim=-1))


BACKBONES = {"pmt": Transformer, "lstm": LSTMBackbone, "deepmove": DeepMoveBackbone}


def build_model(config: ModelConfig, dropout: float = 0.0) -> PMT:
    """PMT or a baseline, as ``config.method`` says."""
    return PMT(config, dropout, BACKBONES[config.method])
