"""Torch's operators that hold no products, by name, besides those that torch tags as such.

An operator that is in no list here, and has no formula, ends up in `uncounted`.
"""

from effprobe.results.counts import Kind


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


BROADCASTING = _names("""
    gelu hardswish mish threshold floor_divide rsub copysign xlogy eq ne ge gt le lt abs
    __and__ __or__ __iand__ __ior__ log_sigmoid special_erf special_expit
""")
"""Element-wise in the strict sense, though some overloads lack torch's tag."""

CONVERTING = _names("to type_as")

MAY_BE_FREE = CONVERTING | _names("""
    contiguous flatten ravel reshape reshape_as resolve_conj resolve_neg
    dropout feature_dropout alpha_dropout feature_alpha_dropout
""")
"""They hand back their input or a view of it if they can, and otherwise copy."""

FREE = _names("""
    _unsafe_view unsafe_split unsafe_split_with_sizes unsafe_chunk lift
    _assert_tensor_metadata _assert_scalar _assert_async sym_constrain_range
    sym_constrain_range_for_size record_stream is_same_size is_set_to is_pinned _print
    q_scale q_zero_point qscheme q_per_channel_axis q_per_channel_scales q_per_channel_zero_points
    profiler::_record_function_enter_new profiler::_record_function_exit
""")

REPOINTING = _names("resize resize_as set _has_compatible_shallow_copy_type")
"""Assigning to `tensor.data` shows only as the last of these."""

ALLOCATING = _names("empty empty_like empty_strided empty_permuted new_empty new_empty_strided")
"""They touch no memory."""

OVERWRITING = _names("""
    copy fill zero zeros_like ones_like full_like rand_like randn_like randint_like new_zeros
    new_ones new_full normal uniform bernoulli exponential random
""")
"""They do not read their first argument."""

SELECTING = _names("""
    embedding index index_select gather take _unsafe_index masked_select narrow_copy slice_copy
    select_copy quantized::embedding_byte quantized::embedding_4bit
""")
"""They read as much of their first argument as they return."""

BAGS = _names("""
    _embedding_bag _embedding_bag_forward_only
    quantized::embedding_bag_byte quantized::embedding_bag_4bit
""")
"""They read a row of their first argument for each index in their second."""

SCATTERING = _names("index_put _index_put_impl index_copy index_add scatter scatter_add put")
"""In place, they write as much as their last tensor holds."""

_BY_KIND: dict[Kind, frozenset[str]] = {
    "element-wise": BROADCASTING
    | _names("""
        prelu _prelu_kernel glu masked_fill tril triu complex polar log_sigmoid_forward _add_relu
        native_dropout rrelu_with_noise addr bucketize searchsorted isin linalg_cross heaviside
        quantize_per_tensor quantize_per_channel quantize_per_tensor_dynamic dequantize int_repr
        fake_quantize_per_tensor_affine fake_quantize_per_channel_affine
        fused_moving_avg_obs_fake_quant _fused_moving_avg_obs_fq_helper
        fake_quantize_per_tensor_affine_cachemask fake_quantize_per_channel_affine_cachemask
        upsample_linear1d upsample_bilinear2d upsample_bicubic2d upsample_trilinear3d
        _upsample_bilinear2d_aa _upsample_bicubic2d_aa grid_sampler grid_sampler_2d grid_sampler_3d
        torchvision::roi_align torchvision::ps_roi_align
        quantized::add quantized::add_relu quantized::add_scalar quantized::add_scalar_relu
        quantized::mul quantized::mul_relu quantized::mul_scalar quantized::mul_scalar_relu
        quantized::celu quantized::clamp quantized::elu quantized::hardswish quantized::leaky_relu
        quantized::prelu quantized::relu6 quantized::sigmoid quantized::threshold
    """),
    "normalisation": _names("""
        batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training
        _batch_norm_no_update cudnn_batch_norm instance_norm layer_norm native_layer_norm group_norm
        native_group_norm rms_norm _fused_rms_norm _weight_norm _weight_norm_interface renorm
        embedding_renorm softmax _softmax _safe_softmax log_softmax _log_softmax _masked_softmax
        quantized::batch_norm quantized::batch_norm1d quantized::batch_norm2d
        quantized::batch_norm3d
        quantized::batch_norm2d_relu quantized::batch_norm3d_relu quantized::group_norm
        quantized::instance_norm quantized::layer_norm quantized::softmax
    """),
    "reduction": BAGS
    | _names("""
        max_pool1d max_pool2d max_pool3d max_pool2d_with_indices max_pool3d_with_indices
        avg_pool1d avg_pool2d avg_pool3d adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d
        _adaptive_avg_pool2d _adaptive_avg_pool3d adaptive_max_pool2d adaptive_max_pool3d
        fractional_max_pool2d fractional_max_pool3d quantized_max_pool1d quantized_max_pool2d
        quantized::max_pool1d quantized::max_pool2d torchvision::roi_pool torchvision::ps_roi_pool
        all any amax amin aminmax argmax argmin count_nonzero linalg_vector_norm logsumexp max mean
        min nansum norm prod std std_mean sum var var_mean median nanmedian mode kthvalue trace dist
        cumsum cumprod cummax cummin logcumsumexp sort topk nonzero nonzero_static bincount histc
        _unique _unique2 unique_dim unique_consecutive multinomial equal allclose _is_all_true
        _is_any_true _local_scalar_dense torchvision::nms nll_loss_forward nll_loss2d_forward
        mse_loss smooth_l1_loss huber_loss binary_cross_entropy binary_cross_entropy_with_logits
    """),
    "data movement": (MAY_BE_FREE | ALLOCATING | OVERWRITING | SELECTING | SCATTERING)
    | _names("""
        clone _to_copy cat concat concatenate stack flip roll rot90 repeat repeat_interleave pad
        constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d
        replication_pad2d replication_pad3d channel_shuffle pixel_shuffle pixel_unshuffle im2col
        col2im max_unpool2d max_unpool3d diag_embed block_diag index_fill index_reduce
        scatter_reduce masked_scatter slice_scatter select_scatter diagonal_scatter
        as_strided_scatter _unsafe_index_put _pack_padded_sequence upsample_nearest1d
        upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d _upsample_nearest_exact2d
        _upsample_nearest_exact3d arange linspace logspace eye zeros ones full rand
        randn randint randperm tril_indices triu_indices hann_window hamming_window fft_fftfreq
        _nested_tensor_from_mask_left_aligned
        quantized::cat quantized::cat_relu quantized::dropout
    """),
}

KINDS = {name: kind for kind, names in _BY_KIND.items() for name in names}
