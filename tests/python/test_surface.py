"""The names that users may rely on. A release may add to these lists, and never takes from them."""

import importlib
import sys

import pytest

import ortolan
import ortolan.backend
from ortolan._cli import _parser

SUBMODULES = {"backend", "capi", "dropin", "ops", "ray"}
NAMES = {
    "ortolan": """
        Cancelled Error ExecutionMode ExecutionOrder Fail GraphOptimizationLevel IOBinding InferenceSession
        InvalidArgument InvalidGraph InvalidProtobuf ModelMetadata ModelWarning NoSuchFile NodeArg NotImplemented
        OperatorFailed OrtAllocatorType OrtArenaCfg OrtDevice OrtDeviceMemoryType OrtEpDevice
        OrtExecutionProviderDevicePolicy OrtHardwareDevice OrtHardwareDeviceType OrtMemType OrtMemoryInfo
        OrtMemoryInfoDeviceType OrtValue OrtValueVector OutOfMemory Profile RunOptions SessionOptions TensorType
        copy_tensors create_and_register_allocator create_and_register_allocator_v2 disable_telemetry_events
        enable_telemetry_events get_all_providers get_available_providers get_build_info get_device get_ep_devices
        get_version_string install libonnxruntime_path plugin_path preload_dlls set_default_logger_callback
        set_default_logger_severity set_default_logger_verbosity set_global_thread_pool_sizes set_seed vector_target
    """,
    "InferenceSession": """
        create_ortvalue_from_shape_and_type disable_fallback enable_fallback end_profiling explain get_input_epdevices
        get_input_memory_infos get_inputs get_modelmeta get_output_memory_infos get_outputs get_overridable_initializers
        get_profiling_start_time_ns get_provider_options get_providers get_session_options io_binding profile run
        run_async run_with_iobinding run_with_ort_values run_with_ortvaluevector set_ep_dynamic_options set_providers
    """,
    "SessionOptions": """
        add_custom_operator add_external_initializers add_external_initializers_from_files_in_memory
        add_free_dimension_override_by_denotation add_free_dimension_override_by_name add_initializer add_provider
        add_provider_for_devices add_session_config_entry cache_dir enable_cpu_mem_arena enable_mem_pattern
        enable_mem_reuse enable_profiling execution_mode execution_order external_data_dir flush_denormals
        get_session_config_entry graph_optimization_level has_providers inter_op_num_threads intra_op_num_threads
        log_severity_level log_verbosity_level logid memory_limit optimized_model_filepath precision profile_file_prefix
        register_custom_ops_library set_load_cancellation_flag set_provider_selection_policy skip_padding
        use_deterministic_compute use_per_session_threads
    """,
    "RunOptions": """
        add_active_adapter add_run_config_entry get_run_config_entry log_severity_level log_verbosity_level logid
        only_execute_path_to_fetches terminate
    """,
    "IOBinding": """
        bind_cpu_input bind_input bind_ortvalue_input bind_ortvalue_output bind_output clear_binding_inputs
        clear_binding_outputs copy_outputs_to_cpu get_outputs get_outputs_as_ortvaluevector synchronize_inputs
        synchronize_outputs
    """,
    "OrtValue": """
        data_ptr data_type device_name element_type from_dlpack has_value is_sparse_tensor is_tensor is_tensor_sequence
        numpy ortvalue_from_numpy ortvalue_from_numpy_with_onnx_type ortvalue_from_shape_and_type shape
        tensor_size_in_bytes update_inplace
    """,
    "OrtValueVector": """
        dlpack_at element_type_at push_back reserve shrink_to_fit to_dlpacks
    """,
    "OrtDevice": """
        cpu cuda default_memory device_id device_mem_type device_type device_vendor_id make
    """,
    "Profile": """
        operators save_trace steps table
    """,
}
COMMON_FLAGS = """
    --cache-dir --external-data-dir --flush-denormals --help --json --memory-limit --no-flush-denormals --no-optimize
    --no-skip-padding --optimize --precision --skip-padding --threads -h
"""
FLAGS = {
    "inspect": "--plan",
    "run": "--input --only --output -i -o",
    "bench": "--callers --against --dim --input --runs --seconds --shape -i",
    "profile": "--dim --input --runs --shape --top --trace -i",
    "verify": "--against --dim --input --shape --tolerance -i",
}


def public(names):
    return {name for name in names if not name.startswith("_")}


@pytest.mark.parametrize("owner", NAMES)
def test_names(owner):
    found = public(dir(ortolan)) - SUBMODULES if owner == "ortolan" else public(dir(getattr(ortolan, owner)))
    assert found == set(NAMES[owner].split())


@pytest.mark.parametrize("module", ["ortolan", "ortolan.backend", "ortolan.ops"])
def test_a_star_import_brings_only_what_is_ortolans(module):
    scope = {}
    exec(f"from {module} import *", scope)
    owners = [getattr(scope[name], "__self__", scope[name]) for name in public(scope)]
    homes = {getattr(owner, "__module__", None) or owner.__name__ for owner in owners}
    assert {home.partition(".")[0] for home in homes} == {"ortolan"}


def test_commands_and_their_flags():
    (commands,) = (action.choices for action in _parser()._actions if action.dest == "command")
    found = {name: set(command._option_string_actions) for name, command in commands.items()}
    assert found == {name: {*own.split(), *COMMON_FLAGS.split()} for name, own in FLAGS.items()}


def test_without_ray_its_module_says_what_to_install(monkeypatch):
    for name in ("ray", "ray.data"):
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delitem(sys.modules, "ortolan.ray", raising=False)
    with pytest.raises(ModuleNotFoundError, match=r"pip install 'ortolan\[ray\]'"):
        importlib.import_module("ortolan.ray")
