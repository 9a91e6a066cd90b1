"""What torch's flash attention operators require and compute for sequences of many lengths, in plain torch.

It follows `mha_varlen_fwd` in torch's flash_api.cpp. A causal mask and a window are aligned with the last key.
"""

import itertools

import torch

aten = torch.ops.aten


def _sequences(query, key, value, starts, key_starts, longest, longest_keys, causal, scale, left, right):
    """For each: its queries' and keys' places, and its weights of attention."""
    assert query.ndim == key.ndim == 3
    assert key.shape == value.shape
    assert query.dtype == key.dtype == value.dtype
    assert query.stride(-1) == key.stride(-1) == value.stride(-1) == 1
    assert query.shape[1] % key.shape[1] == 0
    assert query.shape[2] % 8 == 0
    for bounds, most, tensor in (starts, longest, query), (key_starts, longest_keys, key):
        assert (bounds.dtype, bounds[0], bounds[-1]) == (torch.int32, 0, len(tensor))
        assert bounds.is_contiguous()
        assert 0 < bounds.diff().min() <= bounds.diff().max() <= most
    left, right = (-1 if side is None else side for side in (left, 0 if causal else right))
    spans = (itertools.starmap(slice, itertools.pairwise(bounds.tolist())) for bounds in (starts, key_starts))
    for own, heard in zip(*spans, strict=True):
        scores = torch.einsum("qhw,khw->hqk", query[own].float(), _for_each_head(key[heard], query)) * scale
        _, asking, keys = scores.shape
        ahead = torch.arange(keys) - torch.arange(keys - asking, keys)[:, None]
        hidden = (ahead > right) & (right >= 0) | (-ahead > left) & (left >= 0)
        yield own, heard, scores.masked_fill(hidden, -torch.inf).softmax(-1)


def _for_each_head(shared, query):
    return shared.float().repeat_interleave(query.shape[1] // shared.shape[1], dim=1)


def _kept(weights, dropout, generator):
    return (torch.rand(weights.shape, generator=generator) >= dropout) / (1 - dropout)


def _options(query, scale=None, window_size_left=None, window_size_right=None):
    return scale or query.shape[2] ** -0.5, window_size_left, window_size_right


def _forward(query, key, value, *arguments, **options):
    *layout, dropout, causal, _ = arguments
    result, seed = torch.empty_like(query), torch.randint(1 << 30, [2]) if dropout else torch.zeros(2).long()
    generator = torch.Generator().manual_seed(int(seed[0]))
    for own, heard, weights in _sequences(query, key, value, *layout, causal, *_options(query, **options)):
        weights = weights * _kept(weights, dropout, generator)
        result[own] = torch.einsum("hqk,khw->qhw", weights, _for_each_head(value[heard], query))
    return result, torch.empty(query.shape[1], len(query)), seed, torch.empty([]), torch.empty(0)


def _backward(gradient, query, key, value, _, __, *arguments, **options):
    *layout, dropout, causal, seed, _ = arguments
    found, options = tuple(map(torch.empty_like, (query, key, value))), _options(query, **options)
    generator = torch.Generator().manual_seed(int(seed[0]))
    for own, heard, weights in _sequences(query, key, value, *layout, causal, *options):
        kept, above = _kept(weights, dropout, generator), gradient[own].float()
        of_weights = torch.einsum("qhw,khw->hqk", above, _for_each_head(value[heard], query)) * kept
        of_scores = weights * (of_weights - (of_weights * weights).sum(-1, keepdim=True)) * options[0]
        found[0][own] = torch.einsum("hqk,khw->qhw", of_scores, _for_each_head(key[heard], query))
        for result, sides in (found[1], (of_scores, query[own].float())), (found[2], (weights * kept, above)):
            result[heard] = torch.einsum("hqk,qhw->khw", *sides).unflatten(1, (key.shape[1], -1)).sum(2)
    return found


KERNELS = {aten._flash_attention_forward.default: _forward, aten._flash_attention_backward.default: _backward}
