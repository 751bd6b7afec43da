// An exported model, compiled to WebAssembly. Nothing here depends on the page.

const ARRAYS = { float32: Float32Array, int32: Int32Array, uint8: Uint8Array };
const PAGE_BYTES = 65536;
const RGBA = 1; // of model_pixel_format

async function fetched(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url}: ${response.status} ${response.statusText}`);
  return response;
}

/** Resolves to `{about, run}`: model.json, and a function from ImageData to the outputs. */
export async function loadModel(folder = ".") {
  const [about, code, weights] = await Promise.all([
    fetched(`${folder}/model.json`).then((r) => r.json()),
    fetched(`${folder}/model.wasm`).then((r) => r.arrayBuffer()),
    fetched(`${folder}/model.weights`).then((r) => r.arrayBuffer()),
  ]);
  const c = (await WebAssembly.instantiate(code)).instance.exports;

  // The C allocates nothing, so new pages of its memory are ours to hand out.
  const allocate = (bytes) => c.memory.grow(Math.ceil(bytes / PAGE_BYTES)) * PAGE_BYTES;
  const place = (Type, length) => {
    const address = allocate(length * Type.BYTES_PER_ELEMENT);
    return { address, view: () => new Type(c.memory.buffer, address, length) };
  };
  const tensor = ({ dtype, shape }) => place(ARRAYS[dtype], shape.reduce((a, b) => a * b, 1));
  const filled = (Type, values) => {
    const array = place(Type, values.length);
    array.view().set(values);
    return array.address;
  };
  const check = (status) => {
    if (status === 0) return;
    const text = new Uint8Array(c.memory.buffer, c.model_explain(status));
    throw new Error(new TextDecoder().decode(text.subarray(0, text.indexOf(0))));
  };

  const [packed, arena] = [about.packed_bytes, about.arena_bytes].map(allocate);
  const [inputs, outputs] = [about.inputs.map(tensor), about.outputs.map(tensor)];
  const lists = [inputs, outputs].map((list) => filled(Uint32Array, list.map((t) => t.address)));
  check(c.model_init(packed, filled(Uint8Array, new Uint8Array(weights)), weights.byteLength, 0));

  // The pixels come last in memory, so that a larger photo only adds pages.
  const photo = place(Uint32Array, 5); // a model_photo
  const pixels = c.memory.buffer.byteLength;

  function run({ data, width, height }) {
    allocate(Math.max(0, pixels + data.length - c.memory.buffer.byteLength));
    new Uint8Array(c.memory.buffer).set(data, pixels);
    photo.view().set([pixels, width, height, 4 * width, RGBA]);
    check(c.model_prepare(inputs[0].address, photo.address));
    check(c.model_run(packed, arena, ...lists, 0));
    return outputs.map((output) => output.view().slice());
  }
  return { about, run };
}
