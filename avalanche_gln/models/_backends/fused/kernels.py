"""The Triton kernels. `_kernels.neurons` is their twin for the CPU.

Every offset that grows with the model or the batch is 64 bits wide.
"""

import triton
import triton.language as tl


@triton.jit
def _paged_row(
    pages: tl.tensor, slot: tl.tensor, WIDTH: tl.constexpr, PAGE_BITS: tl.constexpr
) -> tl.tensor:
    """The address of a row of weights."""
    page = tl.load(pages + (slot >> PAGE_BITS)).to(tl.pointer_type(tl.float32))
    # Without the promise of alignment, each thread would move one number at a time.
    return tl.multiple_of(page, 16) + (slot & ((1 << PAGE_BITS) - 1)).to(tl.int64) * WIDTH


@triton.jit
def _only_if(condition: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """``mask & condition``, to which Triton's interpreter would give an integer type."""
    return (mask & condition).to(tl.int32) != 0


@triton.jit
def _step(
    logit: tl.tensor, sign: tl.tensor, lr: tl.tensor, saturation: tl.tensor, RECOVER: tl.constexpr
) -> tl.tensor:
    """``lr * (target - σ(logit))``, or 0 for no update. ``sign`` is ``2 * target - 1``."""
    margin = sign * logit
    size = lr / (1 + tl.exp(tl.minimum(margin, 87.0)))  # Any more would overflow float32.
    skipped = (margin if RECOVER else tl.abs(margin)) > saturation
    return tl.where(skipped | (size < 1e-30), 0.0, sign * size)


# Triton would otherwise compile again whenever one of these is 1, or a multiple of 16.
@triton.jit(do_not_specialize=["n_samples", "n_groups", "n_inputs", "first", "size", "per_class"])
def run_layer(
    inputs: tl.tensor,
    outputs: tl.tensor,
    signs: tl.tensor,
    order: tl.tensor,
    bounds: tl.tensor,
    old_slots: tl.tensor,
    slots: tl.tensor,
    pages: tl.tensor,
    n_samples: tl.tensor,
    n_groups: tl.tensor,
    n_inputs: tl.tensor,
    first: tl.tensor,
    size: tl.tensor,
    per_class: tl.tensor,
    scale: tl.tensor,
    limit: tl.tensor,
    lr: tl.tensor,
    saturation: tl.tensor,
    weight_limit: tl.tensor,
    WIDTH: tl.constexpr,
    OUT_WIDTH: tl.constexpr,
    PAGE_BITS: tl.constexpr,
    BLOCK: tl.constexpr,
    LEARN: tl.constexpr,
    RECOVER: tl.constexpr,
) -> None:
    """One layer of every class. A program takes one region of one neuron through its samples.

    No two programs write to the same place. A row of at most ``BLOCK`` weights stays in registers
    from its first sample to its last, and a wider one is walked in blocks.

    Args:
        inputs: ``[n_inputs, n_samples, WIDTH]``, for each class or shared by all.
        outputs: ``[classes, n_samples, OUT_WIDTH]``, the next layer's inputs. It receives the
            logits from before each update, times ``scale`` and clipped to ``limit``.
        signs: ``[classes, n_samples]``, 1 for a sample of the class and -1 for any other.
        order, bounds: As in `Visits`.
        old_slots, slots: ``[neurons, n_groups]``, each group's row before and after this batch,
            or a negative number for none.
        pages: The address of each page of ``2 ** PAGE_BITS`` rows.
        first, size: Which of a class's ``per_class`` neurons make up this layer.
    """
    index = tl.program_id(0) // n_groups
    group = tl.program_id(0) % n_groups
    head = (index // size).to(tl.int64)
    unit = index % size
    neuron = head * per_class + first + unit
    slot = tl.load(slots + neuron * n_groups + group)
    if slot >= 0:
        start = tl.load(bounds + neuron * (n_groups + 1) + group)
        end = tl.load(bounds + neuron * (n_groups + 1) + group + 1)
        has_weights = tl.load(old_slots + neuron * n_groups + group) >= 0
        row = _paged_row(pages, slot, WIDTH, PAGE_BITS)
        samples = order + neuron * n_samples
        own_inputs = inputs + (index // size % n_inputs).to(tl.int64) * n_samples * WIDTH
        own_outputs = outputs + head * n_samples * OUT_WIDTH + unit
        own_signs = signs + head * n_samples
        columns = tl.arange(0, BLOCK)

        if WIDTH <= BLOCK:
            inside = columns < WIDTH
            weights = tl.load(row + columns, _only_if(has_weights, inside), 0.0)
            sample = tl.load(samples + start)
            values = tl.load(own_inputs + sample * WIDTH + columns, inside, 0.0)
            for place in range(start + 1, end + 1):
                # The next sample is on its way while this one is worked on.
                more = end > place
                following = tl.load(samples + place, more, 0)
                source = own_inputs + following * WIDTH
                upcoming = tl.load(source + columns, _only_if(more, inside), 0.0)
                logit = tl.sum(weights * values)
                passed = tl.minimum(tl.maximum(scale * logit, -limit), limit)
                tl.store(own_outputs + sample * OUT_WIDTH, passed)
                if LEARN:
                    step = _step(logit, tl.load(own_signs + sample), lr, saturation, RECOVER)
                    weights += step * values
                    weights = tl.minimum(tl.maximum(weights, -weight_limit), weight_limit)
                sample = following
                values = upcoming
            if LEARN:
                tl.store(row + columns, weights, inside)
        else:
            for place in range(start, end):
                sample = tl.load(samples + place)
                source = own_inputs + sample * WIDTH
                written = has_weights | (start < place)  # Until then a new row holds anything.
                products = tl.full([BLOCK], 0.0, tl.float32)
                for offset in range(0, WIDTH, BLOCK):
                    at = offset + columns
                    weights = tl.load(row + at, _only_if(written, at < WIDTH), 0.0)
                    products += weights * tl.load(source + at, at < WIDTH, 0.0)
                logit = tl.sum(products)
                passed = tl.minimum(tl.maximum(scale * logit, -limit), limit)
                tl.store(own_outputs + sample * OUT_WIDTH, passed)
                if LEARN:
                    step = _step(logit, tl.load(own_signs + sample), lr, saturation, RECOVER)
                    for offset in range(0, WIDTH, BLOCK):
                        at = offset + columns
                        weights = tl.load(row + at, _only_if(written, at < WIDTH), 0.0)
                        weights += step * tl.load(source + at, at < WIDTH, 0.0)
                        weights = tl.minimum(tl.maximum(weights, -weight_limit), weight_limit)
                        tl.store(row + at, weights, at < WIDTH)
                    tl.debug_barrier()  # Another thread may be the one to read these weights next.


@triton.jit
def copy_rows(
    pages: tl.tensor,
    slots: tl.tensor,
    values: tl.tensor,
    WIDTH: tl.constexpr,
    PAGE_BITS: tl.constexpr,
    BLOCK: tl.constexpr,
    WRITE: tl.constexpr,
) -> None:
    """Copy the rows in ``slots`` to ``values`` ``[slots, WIDTH]``, or with ``WRITE`` from there."""
    index = tl.program_id(0).to(tl.int64)
    row = _paged_row(pages, tl.load(slots + index), WIDTH, PAGE_BITS)
    for offset in range(0, WIDTH, BLOCK):
        at = offset + tl.arange(0, BLOCK)
        if WRITE:
            tl.store(row + at, tl.load(values + index * WIDTH + at, at < WIDTH), at < WIDTH)
        else:
            tl.store(values + index * WIDTH + at, tl.load(row + at, at < WIDTH), at < WIDTH)
