"""How a short script runs its model on each runtime: imports, and a `run()` that returns the outputs."""

import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ...jobs.job import Job
from ...providers.hosted import Hosted
from .python_source import CURRENT_FOLDER


@dataclass(frozen=True)
class Driver:
    imports: str
    body: str  # it has `model`, `feeds` and the outputs' `names`

    def lines(self) -> list[str]:
        body = textwrap.dedent(self.body).strip().splitlines()
        return ["def run():", *(f"    {line}" for line in body if line.strip())]


def _ort_session(provider: Hosted, job: Job) -> str:
    config = provider.client.config
    options, lines = dict(config["options"]), ["options = ort.SessionOptions()"]
    if not job.optimise:
        lines += ["options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL"]
    name = config.get("provider", "CPUExecutionProvider")
    if provider.runtime == "ort_cuda":
        name = "CUDAExecutionProvider"
        lines += ["ort.preload_dlls()"]
    library, device = options.pop("library", None), options.pop("device", "0")
    providers = repr([(name, options)] if options else [name])
    if library:
        path = repr(library) if Path(library).is_file() else f"__import__({library!r}).get_library_path()"
        chosen = f"[{device}]" if device.isdecimal() else "[0]"
        kind = "" if device.isdecimal() else f" and each.device.type.name == {device.upper()!r}"
        lines += [
            f"ort.register_execution_provider_library('plugin', {path})",
            f"device = [each for each in ort.get_ep_devices() if each.ep_name == {name!r}{kind}]{chosen}",
            f"options.add_provider_for_devices([device], {options!r})",
        ]
        providers = "None"
    lines += [
        f"session = ort.InferenceSession(model.SerializeToString(), options, {providers}, enable_fallback=0)"
    ]
    if provider.runtime != "ort":  # or a provider that does not load would leave the model to the CPU
        lines += [f"if {name!r} not in session.get_providers(): sys.exit('the provider did not load')"]
    return "\n".join(lines)


def _ort_bound(provider: Hosted, job: Job) -> str:
    """For a shared cache, for a type that NumPy lacks, and to show an output that is not written."""
    fresh = {
        name: (output.shape, output.dtype.name)
        for name, output in job.outputs.items()
        if output.shape is not None and name not in job.shared
    }
    device = f"'cpu' if name in {sorted(job.host)} else 'cuda'" if provider.runtime == "ort_cuda" else "'cpu'"
    return textwrap.dedent(f"""
        tensors = feeds | {{name: np.full(shape, 77, dtype) for name, (shape, dtype) in {fresh}.items()}}
        shared, binding, buffers, places = {job.shared}, session.io_binding(), {{}}, {{}}
        for name, x in tensors.items():
            device, data = {device}, np.frombuffer(bytearray(x.tobytes() + bytes(4096)), np.uint8)
            buffers[name] = ort.OrtValue.ortvalue_from_numpy(data, device)
            kind = helper.np_dtype_to_tensor_dtype(x.dtype)
            places[name] = device, 0, kind, x.shape, buffers[name].data_ptr()
        for name in feeds: binding.bind_input(name, *places[name])
        for name in names: binding.bind_output(name, *places.get(shared.get(name, name), ()))
        session.run_with_iobinding(binding)
        after = {{n: np.ndarray(x.shape, x.dtype, buffers[n].numpy().copy()) for n, x in tensors.items()}}
        return after | {{name: after[feed] for name, feed in shared.items()}}
    """)


def _ort(provider: Hosted, job: Job) -> Iterator[Driver]:
    # Of the other variables, some hold paths of this machine.
    variables = {name: text for name, text in provider.environment.items() if name.startswith("ORT_")}
    imports = (f"os.environ.update({variables})\n" if variables else "") + "import onnxruntime as ort"
    endings = ["\nreturn dict(zip(names, session.run(None, feeds)))", _ort_bound(provider, job)]
    for ending in reversed(endings) if job.shared else endings:
        yield Driver(imports, _ort_session(provider, job) + ending)


def _openvino(provider: Hosted, job: Job) -> Iterator[Driver]:
    options = {"EXECUTION_MODE_HINT": "ACCURACY"} | provider.client.config["options"]
    device = options.pop("device", "CPU")
    yield Driver(
        "sys.modules['openvino_telemetry'] = None  # or the import reports to Intel\nimport openvino as ov",
        f"""
        core = ov.Core()
        compiled = core.compile_model(core.read_model(model.SerializeToString()), {device!r}, {options})
        request = compiled.create_infer_request()
        for index, x in enumerate(feeds.values()):
            tensor = ov.Tensor(request.model_inputs[index].element_type, ov.Shape(x.shape))
            if x.size: tensor.data.reshape(-1).view(np.uint8)[:] = np.frombuffer(x.tobytes(), np.uint8)
            request.set_input_tensor(index, tensor)
        request.infer()
        types = [helper.tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type) for each in outputs]
        return {{name: y.data.view(t).copy() for name, y, t in zip(names, request.output_tensors, types)}}
        """,
    )


def _evaluator(provider: Hosted, job: Job) -> Iterator[Driver]:
    yield Driver(
        "from onnx.reference import ReferenceEvaluator",
        "return dict(zip(names, ReferenceEvaluator(model).run(None, feeds)))",
    )


def _backend(provider: Hosted, job: Job) -> Iterator[Driver]:
    config = provider.client.config
    yield Driver(
        f"{CURRENT_FOLDER}\nbackend = importlib.import_module({config['module']!r})",
        f"""
        results = backend.prepare(model, **{config["options"]}).run(list(feeds.values()))
        return {{name: feeds[feed] for name, feed in {job.shared}.items()}} | dict(zip(names, results))
        """,
    )


TRACT_FIXED = """
        for index, x in enumerate(feeds.values()):
            dtype = 'bool' if x.dtype == bool else f'{x.dtype.kind}{8 * x.itemsize}'
            loaded.set_input_fact(index, ','.join([*map(str, x.shape), dtype]))
        for index in range(len(names)): loaded.set_output_fact(index, None)"""


def _tract(provider: Hosted, job: Job) -> Iterator[Driver]:
    for fixing in "", TRACT_FIXED:
        yield Driver(
            "import tract",
            f"""
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(model, f'{{folder}}/model.onnx')
            loaded = tract.onnx().load(f'{{folder}}/model.onnx'){fixing}
        results = loaded.into_model().into_runnable().run(list(feeds.values()))
        return {{name: y.to_numpy() for name, y in zip(names, results)}}
        """,
        )


def _tinygrad(provider: Hosted, job: Job) -> Iterator[Driver]:
    yield Driver(
        "os.environ.setdefault('PARALLEL', '0')\n"
        "from tinygrad import Tensor\nfrom tinygrad.nn.onnx import OnnxRunner",
        """
        results = OnnxRunner(Tensor(model.SerializeToString()))({n: Tensor(x) for n, x in feeds.items()})
        return {name: results[name].numpy() for name in names}
        """,
    )


IN_JAVASCRIPT = '''
    step = """async (ort, [provider, model, feeds]) => {
      const options = {executionProviders: [provider]}, inputs = {};
      const session = await ort.InferenceSession.create(Uint8Array.from(model), options);
      const kind = (type) => type == 'float16' ? Uint16Array : new ort.Tensor(type, []).data.constructor;
      for (const [name, type, dims, bytes] of feeds)
        inputs[name] = new ort.Tensor(type, new (kind(type))(new Uint8Array(bytes).buffer), dims);
      return Object.entries(await session.run(inputs)).map(([name, {type, dims, data}]) =>
        [name, type, dims, [...new Uint8Array(data.buffer, data.byteOffset, data.byteLength)]]); }"""
    tensors = [[name, x.dtype.name, x.shape, list(x.tobytes())] for name, x in feeds.items()]
    job = [PROVIDER, list(model.SerializeToString()), tensors]
    HOST
    return {name: np.frombuffer(bytes(data), dtype).reshape(dims) for name, dtype, dims, data in results}
'''
IN_NODE = """
    code = f"({step})(require('onnxruntime-web'), {json.dumps(job)}).catch(String).then(JSON.stringify)"
    code += ".then((text) => process.stdout.write(text, () => process.exit()))"
    results = json.loads(subprocess.run(['node'], input=code, text=True, stdout=subprocess.PIPE).stdout)
    if isinstance(results, str): raise RuntimeError(results)
"""
IN_CHROMIUM = """
    dist = Path(subprocess.check_output(['node', '-p', "require.resolve('onnxruntime-web')"]).decode()).parent
    with sync_playwright() as playwright:
        options = {'executable_path': shutil.which('chromium'), 'args': ['--enable-unsafe-webgpu']}
        page = playwright.chromium.launch(**options).new_page()
        page.route('**', lambda route: route.fulfill(content_type='text/html'))  # nothing leaves the browser
        page.route('**/ort*', lambda route: route.fulfill(path=dist / Path(route.request.url).name))
        page.goto('http://localhost/')
        results = page.evaluate(f"async (job) => ({step})(await import('/ort.all.min.mjs'), job)", job)
"""


def _web(provider: Hosted, job: Job) -> Iterator[Driver]:
    jsep = provider.client.config["variant"] == "jsep"
    body = IN_JAVASCRIPT.replace("PROVIDER", "'webgpu'" if jsep else "'wasm'")
    yield Driver(
        "from pathlib import Path\nfrom playwright.sync_api import sync_playwright" if jsep else "",
        body.replace("HOST", (IN_CHROMIUM if jsep else IN_NODE).strip()),
    )


# By runtime. The drivers of one are tried in order, until one shows the fault.
DRIVERS: dict[str, Callable[[Hosted, Job], Iterator[Driver]]] = {
    "ort": _ort,
    "ort_cuda": _ort,
    "ort_plugin": _ort,
    "ort_web": _web,
    "openvino": _openvino,
    "onnx_reference": _evaluator,
    "onnx_module": _backend,
    "tract": _tract,
    "tinygrad": _tinygrad,
}
