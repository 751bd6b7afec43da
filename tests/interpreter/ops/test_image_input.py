import io

import cv2
import numpy as np
import pytest
from PIL import Image

from caffe2.proto.caffe2_legacy_pb2 import CaffeDatum
from netbrew import ModelHelper, Workspace, brew
from netdef.errors import OperatorError
from netdef.formats.db_api import Mode, create_db
from netdef.proto import TensorProto
from netdef.proto.caffe2_pb2 import TensorProtos

BGR = np.random.default_rng(0).integers(0, 256, (12, 18, 3), np.uint8)


def png(bgr=BGR):
    Image.fromarray(bgr[..., ::-1]).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def record(picture, *numbers):
    encoded = TensorProto(data_type=TensorProto.STRING, string_data=[picture])
    rest = [TensorProto(data_type=TensorProto.INT32, int32_data=values) for values in numbers]
    return TensorProtos(protos=[encoded, *rest])


@pytest.fixture
def read(tmp_path):
    def read(message, outputs=("data", "label"), batch_size=1, is_test=True, **arguments):
        db = create_db("minidb", str(tmp_path / "db"), Mode.new)
        transaction = db.new_transaction()
        transaction.put("only", message.SerializeToString())
        transaction.commit()
        db.close()
        model, ws = ModelHelper(), Workspace()
        reader = model.CreateDB("reader", str(tmp_path / "db"), "minidb")
        brew.image_input(
            model, reader, list(outputs), batch_size=batch_size, is_test=is_test, **arguments
        )
        ws.run(model.GetCompleteNet())
        return [ws[name] for name in outputs]

    return read


@pytest.mark.parametrize("on_gpu", [False, True])
@pytest.mark.parametrize("side", [8, 6, 20])
def test_it_scales_as_opencv_does_and_crops_the_centre(read, side, on_gpu):
    settings = {"mean": 128.0, "std": 2.0, "use_gpu_transform": on_gpu, "mirror": 1}
    [data], [label] = read(record(png(), [7]), scale=side, crop=4, **settings)
    scaled = cv2.resize(BGR, (side * 3 // 2, side), interpolation=cv2.INTER_AREA)
    top, left = (np.array(scaled.shape[:2]) - 4) // 2
    expected = scaled[top : top + 4, left : left + 4].transpose(2, 0, 1)
    np.testing.assert_allclose(data * 2 + 128, expected, atol=1)
    assert (data.dtype, label.dtype, label) == (np.float32, np.int32, 7)


@pytest.mark.parametrize(
    "message",
    [
        CaffeDatum(channels=3, height=12, width=18, data=BGR.transpose(2, 0, 1).tobytes(), label=3),
        CaffeDatum(encoded=True, data=png(), label=3),
    ],
)
def test_caffes_records(read, message):
    [data], [label] = read(message, use_caffe_datum=1, minsize=12, crop=12, order="NHWC")
    assert (data.tolist(), label) == (BGR[:, 3:15].tolist(), 3)


def test_several_labels_a_further_output_and_a_box(read):
    message = record(png(), [0, 2], [5, 6], [1, 2, 4, 4])
    settings = {"label_type": 1, "num_labels": 4, "output_sizes": [2], "order": "NHWC"}
    [data], [label], [more] = read(message, "abc", scale=4, crop=4, **settings)
    assert (data.tolist(), label.tolist()) == (BGR[1:5, 2:6].tolist(), [1, 0, 1, 0])
    assert more.tolist() == [5, 6]


def test_training_takes_every_crop_and_its_mirror(read):
    settings = {"is_test": False, "mirror": 1, "order": "NHWC", "batch_size": 200}
    data, _ = read(record(png(), [0]), scale=12, crop=12, **settings)
    crops = [BGR[:, left : left + 12][:, ::way] for left in range(7) for way in (1, -1)]
    assert {crop.astype("f").tobytes() for crop in crops} == {crop.tobytes() for crop in data}


@pytest.mark.parametrize("change", ["color_jitter", "color_lighting", "scale_jitter_type"])
def test_augmentation_is_only_for_training(read, change):
    message, settings = record(png(BGR[:, :12]), [0]), {"scale": 12, "crop": 12, "batch_size": 4}
    plain, _ = read(message, **settings)
    assert np.array_equal(read(message, **settings, **{change: 1})[0], plain)
    assert not np.allclose(read(message, is_test=False, **settings, **{change: 1})[0], plain)


def test_a_damaged_picture_is_black_or_an_error(read):
    with pytest.warns(UserWarning, match="read as black"):
        assert not read(record(b"junk", [0]), scale=4, crop=4)[0].any()
    with pytest.raises(OperatorError, match="only"):
        read(record(b"junk", [0]), scale=4, crop=4, max_decode_error_ratio=0.0)
