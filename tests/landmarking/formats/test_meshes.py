import io
import json
import struct

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from landmarking.errors import UnreadableFile
from landmarking.formats import companions, obj, read_mesh, read_mesh_files
from landmarking.formats.ply import ply_bytes
from landmarking.formats.preview import preview_glb
from landmarking.mesh import Mesh

quick = settings(max_examples=60, deadline=None, derandomize=True)
CORNERS = "v 0 0 0\nv 1 0 0\nv 0 1 0\n"
TEXTURED = CORNERS + "vt 0 0\nvt 1 0\nvt 0 1\n"
SPHERE = trimesh.creation.icosphere(subdivisions=3, radius=90)


def read(data, suffix="obj", **others):
    data = data.encode() if isinstance(data, str) else data
    return read_mesh_files(f"face.{suffix}", {f"face.{suffix}": data, **others})


def picture(colour, format="PNG", **options):
    out = io.BytesIO()
    Image.new("RGB", (8, 8), colour).save(out, format, **options)
    return out.getvalue()


def exported(suffix, **options):
    data = SPHERE.export(file_type=suffix, **options)
    return data.encode() if isinstance(data, str) else data


def soup(mesh):
    return mesh.vertices[mesh.triangles]


WRITTEN_BY_TRIMESH = [
    ("obj", exported("obj")),
    ("ply", exported("ply")),
    ("ply", exported("ply", encoding="ascii")),
    ("stl", exported("stl")),
    ("stl", exported("stl_ascii")),
    ("glb", exported("glb")),
]
each_format = pytest.mark.parametrize(
    ("suffix", "data"), WRITTEN_BY_TRIMESH, ids=["obj", "ply", "text ply", "stl", "text stl", "glb"]
)


@each_format
def test_every_format_gives_the_same_welded_surface(suffix, data):
    mesh = read(data, suffix)
    assert len(mesh.vertices) == len(SPHERE.vertices)
    np.testing.assert_allclose(soup(mesh), SPHERE.triangles, atol=1e-4)


@each_format
@pytest.mark.parametrize("share", [0, 0.001, 0.3, 0.6, 0.9])
def test_a_truncated_file_is_refused(suffix, data, share):
    with pytest.raises(UnreadableFile):
        read(data[: int(len(data) * share)].rstrip(), suffix)


@each_format
@quick
@given(st.lists(st.tuples(st.floats(0, 1), st.binary(max_size=3)), min_size=1, max_size=3))
def test_a_damaged_file_is_read_or_refused_but_never_crashes(suffix, data, edits):
    for where, new in edits:
        at = int(where**4 * len(data))  # mostly in the header
        data = data[:at] + new + data[at + 1 :]
    try:
        mesh = read(data, suffix)
    except UnreadableFile:
        return
    assert np.isfinite(soup(mesh)).all()


@pytest.mark.parametrize(
    "text",
    [
        "v\t0\t0\t0\r\nv\t1 0 0\r\nv\t0 1 0\r\nf\t1 2 3\r\n",
        "\ufeffv 0 0 0\rv 1 0 0\rv 0 1 0\rf 1 2 3",
        "  v  0 0 0 # origin\n\n  v 1e0 0 0 1\nv 0 1,0 0\ng face\ns off\nf 1 2 \\\n 3\nl 1 2\n",
        CORNERS + "vn 0 0 1\nf 1//1 2//1 3//1\n",
        CORNERS + "f 1/ 2/ 3/\n",
        TEXTURED + "vn 0 0 1\nf -3/-3/-1 -2/-2/-1 -1/-1/-1\n",
    ],
)
def test_obj_spellings_give_the_same_triangle(text):
    assert soup(read(text)).tolist() == [[[0, 0, 0], [1, 0, 0], [0, 1, 0]]]


def test_negative_indices_count_back_from_their_own_line():
    mesh = read(CORNERS + "f -3 -2 -1\nv 5 0 0\nv 6 0 0\nv 5 1 0\nf -3 -2 -1\n")
    assert mesh.triangles.tolist() == [[0, 1, 2], [3, 4, 5]]


@quick
@given(
    st.lists(st.tuples(st.integers(3, 6), st.sampled_from(["{}", "{}/1", "{}//1", "{}/1/1"])), min_size=1, max_size=9)
)
def test_mixed_polygons_are_read_wherever_the_blocks_end(polygons):
    lines, expected, n = ["vt 0 0", "vn 0 0 1"], [], 0
    for n_corners, form in polygons:
        lines += [f"v {n + i} 0 0" for i in range(n_corners)]
        lines.append("f " + " ".join(form.format(i - n_corners) for i in range(n_corners)))
        expected += [[n, n + i, n + i + 1] for i in range(1, n_corners - 1)]
        n += n_corners
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(obj, "BLOCK_BYTES", 40)
        assert read("\r\n".join(lines)).triangles.tolist() == expected


@pytest.mark.parametrize("full", ["1.0", "255"])
def test_obj_vertex_colours(full):
    mesh = read(f"v 0 0 0 {full} 0 0\nv 1 0 0 0 {full} 0\nv 0 1 0 0 0 {full}\nf 1 2 3\n")
    assert mesh.colours.tolist() == [[255, 0, 0], [0, 255, 0], [0, 0, 255]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CORNERS + "f 1 2 4\n", "Line 4 refers to vertex 4"),
        (CORNERS + "f 0 1 2\n", "Line 4 refers to a vertex"),
        (CORNERS + "f 1 2\n", "Line 4 .* cut short"),
        (TEXTURED + "f 1/1 2/2 3", "Line 7 has an incomplete corner"),
        (CORNERS + "v nan 0 0\nf 1 2 3\n", "Line 4 .* not a finite number"),
        (CORNERS + "v 1.#QNAN 0 0\nf 1 2 3\n", "Line 4 .* not a number"),
        ("v 1,234.5 0 0\n" + CORNERS + "f 1 2 3\n", "Line 1 .* not a number"),
        (CORNERS, "no triangles"),
        ("# Faces: 2\n" + CORNERS + "f 1 2 3\n", "announces 2 faces"),
    ],
)
def test_a_bad_obj_is_refused_with_its_cause(text, cause):
    with pytest.raises(UnreadableFile, match=cause):
        read(text)


@pytest.mark.parametrize("share", [0.6, 0.8, 0.98])
def test_an_obj_cut_between_two_lines_is_refused_unless_it_shows_that_it_was_cropped(share):
    lines = exported("obj").strip().splitlines(keepends=True)
    cut = b"".join(lines[: int(share * len(lines))])
    n_faces = cut.count(b"\nf ")
    with pytest.raises(UnreadableFile, match=r"cut short: \d+ of its 642 vertices are in no triangle"):
        read(cut)
    for cropped in (cut + b"# end\n", b"# Faces: %d\n" % n_faces + cut):
        assert len(read(cropped).triangles) == n_faces


def test_vertices_that_were_merged_with_their_twins_are_no_sign_of_a_cut():
    whole = exported("obj")
    twins = b"".join(line for line in whole.splitlines(keepends=True) if line.startswith(b"v "))
    assert len(read(twins + whole).triangles) == len(SPHERE.faces)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_materials_and_textures_with_accents_are_found_in_any_usual_encoding(encoding):
    files = {"Zoë.mtl": "newmtl été\nmap_Kd C:\\scans\\Müller.png".encode(encoding), "Müller.png": picture("red")}
    text = f"mtllib Zoë.mtl\n{TEXTURED}usemtl été\nf 1/1 2/2 3/3\n"
    assert read(text.encode(encoding), **files).texture.images == (files["Müller.png"],)
    assert companions("a.ply", files | {"a.ply": "ply\ncomment TextureFile Müller.png\n".encode(encoding)})


def test_an_obj_cut_inside_its_last_number_is_refused_but_one_without_a_final_line_end_is_not():
    whole = exported("obj").rstrip()
    assert len(read(whole).triangles) == len(SPHERE.faces)
    with pytest.raises(UnreadableFile, match="cut short"):
        read(whole[:-1])


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        (r"E:\my scans\a b.jpg", "s1/a b.jpg"),
        ("-s 1 1 1 -clamp on Face.JPG", "s1/face.jpg"),
        (r"maps\1 a.jpg", "s1/Maps/1 a.jpg"),
        ("Jos\u00e9.jpg", "s1/Jose\u0301.jpg"),
    ],
)
def test_a_texture_is_found_by_name_inside_the_upload(written, stored):
    files = {
        "s1/x.obj": f"mtllib my face.mtl\nusemtl skin\n{TEXTURED}f 1/1 2/2 3/3\n".encode(),
        "s1/my face.mtl": f"newmtl skin\r\n\tmap_Kd {written}\r\n".encode(),
        stored: picture("red", "JPEG"),
        "s1/unrelated.jpg": picture("blue", "JPEG"),
    }
    assert read_mesh_files("s1/x.obj", files).texture.images == (files[stored],)
    assert companions("s1/x.obj", files) == ["s1/my face.mtl", stored]


def test_a_missing_or_damaged_texture_leaves_the_mesh_untextured_and_borrows_nobody_elses():
    files = {
        "s1/x.obj": f"mtllib x.mtl\nusemtl skin\n{TEXTURED}f 1/1 2/2 3/3\n".encode(),
        "s1/x.mtl": b"newmtl skin\nmap_Kd face.png\n",
        "s2/face.png": picture("red"),
    }
    assert read_mesh_files("s1/x.obj", files).texture is None
    assert read_mesh_files("s1/x.obj", files | {"s1/face.png": picture("red")[:45]}).texture is None


def test_on_disk_a_texture_is_never_looked_for_outside_the_folder(tmp_path):
    (tmp_path / "scan").mkdir()
    (tmp_path / "outside.png").write_bytes(picture("red"))
    (tmp_path / "scan/x.obj").write_text(f"mtllib x.mtl\n{TEXTURED}f 1/1 2/2 3/3\n")
    for written in ("../outside.png", tmp_path / "outside.png"):
        (tmp_path / "scan/x.mtl").write_text(f"newmtl skin\nmap_Kd {written}\n")
        assert read_mesh(tmp_path / "scan/x.obj").texture is None
    (tmp_path / "scan/OUTSIDE.png").write_bytes(picture("blue"))
    assert read_mesh(tmp_path / "scan/x.obj").texture.images == (picture("blue"),)


def two_materials():
    exif = Image.Exif()
    exif[315] = "Jane Doe"
    text = f"mtllib a.mtl\n{TEXTURED}v 1 1 0\nusemtl b\nf 1/1 2/2 4/2 3/3\nusemtl a\nf 1/1 2/2 3/3\nusemtl c\nf 2 3 4\n"
    library = b"newmtl a\nmap_Kd a.jpg\nnewmtl b\nmap_Kd b.png\nnewmtl c\n"
    red = picture("red", "JPEG", exif=exif, comment="Jane Doe")
    return read(text, **{"a.mtl": library, "a.jpg": red, "b.png": picture("blue")})


def test_each_triangle_keeps_its_own_material():
    texture = two_materials().texture
    assert texture.triangle_image.tolist() == [1, 1, 0, -1]
    assert texture.images[1] == picture("blue")
    assert texture.uv[texture.triangle_uv[1]].tolist() == [[0, 0], [1, 0], [0, 1]]


@pytest.mark.parametrize("encoding", ["ascii", "binary_big_endian"])
def test_ply_with_mixed_polygons_and_meshlab_texture(encoding):
    header = (
        f"ply\r\nformat {encoding} 1.0\r\ncomment TextureFile my skin.png\r\nelement vertex 4\r\nproperty double x\r\n"
        "property double y\r\nproperty double z\r\nelement face 2\r\nproperty list uchar int vertex_index\r\n"
        "property list uchar float texcoord\r\nend_header\r\n"
    )
    numbers = [0, 0, 0, 1, 0, 0, 1, 1, 0, 0, 1, 0]
    numbers += [4, 0, 1, 2, 3, 8, 0, 0, 1, 0, 1, 1, 0, 1]
    numbers += [3, 3, 2, 1, 6, 0, 1, 1, 1, 0.5, 0]
    body = " ".join(map(str, numbers)).encode() if encoding == "ascii" else struct.pack(">12dB4iB8fB3iB6f", *numbers)
    mesh = read(header.encode() + body, "ply", **{"my skin.png": picture("red")})
    assert mesh.triangles.tolist() == [[0, 1, 2], [0, 2, 3], [3, 2, 1]]
    assert mesh.texture.uv[mesh.texture.triangle_uv[2]].tolist() == [[0, 1], [1, 1], [0.5, 0]]


def test_a_header_past_the_limit_is_refused_before_any_data_is_read():
    with pytest.raises(UnreadableFile, match="limit"):
        read("ply\nformat ascii 1.0\nelement vertex 99999999999\nproperty float x\nend_header\n", "ply")


def test_a_binary_stl_may_start_with_solid():
    assert len(read(b"solid face".ljust(80) + exported("stl")[80:], "stl").triangles) == len(SPHERE.faces)


def test_glb_nodes_place_their_meshes():
    scene = trimesh.Scene()
    move = trimesh.transformations.rotation_matrix(0.7, [1, 2, 3], [40, 0, 5])
    scene.add_geometry(SPHERE, transform=move)
    data = scene.export(file_type="glb")
    expected = SPHERE.copy().apply_transform(move).triangles
    np.testing.assert_allclose(soup(read(data, "glb")), expected, atol=1e-4)

    length = int.from_bytes(data[12:16], "little")
    tree = json.loads(data[20 : 20 + length])
    node = next(node for node in tree["nodes"] if node.pop("matrix", None))
    w, *xyz = trimesh.transformations.quaternion_from_matrix(move)
    node |= {"rotation": [*xyz, w], "translation": move[:3, 3].tolist()}
    text = json.dumps(tree).encode().ljust(length)
    data = data[:12] + struct.pack("<I4s", len(text), b"JSON") + text + data[20 + length :]
    np.testing.assert_allclose(soup(read(data, "glb")), expected, atol=1e-4)


def test_trimesh_reads_the_ply_that_we_write():
    colours = np.random.default_rng(0).integers(0, 256, SPHERE.vertices.shape, np.uint8)
    data = ply_bytes(Mesh(np.array(SPHERE.vertices), np.array(SPHERE.faces), colours))
    theirs = trimesh.load(io.BytesIO(data), "ply", process=False)
    np.testing.assert_allclose(theirs.triangles, SPHERE.triangles, atol=1e-4)
    np.testing.assert_array_equal(theirs.visual.vertex_colors[:, :3], colours)


@pytest.mark.parametrize("fragment_mm", [0, 50_000])
def test_the_preview_keeps_every_vertex_within_microns_even_with_a_distant_fragment(fragment_mm):
    vertices = np.array(SPHERE.vertices) + 500
    vertices[0] += fragment_mm
    data = preview_glb(Mesh(vertices, np.array(SPHERE.faces)))
    theirs = trimesh.load(io.BytesIO(data), "glb", force="mesh", process=False)
    assert len(theirs.faces) == len(SPHERE.faces)
    assert np.linalg.norm(theirs.vertices[None] - vertices[1:, None], axis=2).min(axis=1).max() < 0.003


def test_the_preview_keeps_the_textures_and_drops_their_metadata():
    mesh = two_materials()
    assert b"Jane Doe" in mesh.texture.images[0]
    data = preview_glb(mesh)
    assert b"Jane Doe" not in data
    again = read(data, "glb")
    assert sorted(again.texture.triangle_image) == [-1, 0, 1, 1]
    red = again.texture.triangle_image == 0
    assert Image.open(io.BytesIO(again.texture.images[0])).getpixel((4, 4)) == pytest.approx((255, 0, 0), abs=3)
    np.testing.assert_allclose(again.texture.uv[again.texture.triangle_uv[red]], soup(again)[red][..., :2], atol=1e-4)


def test_the_real_scans_have_the_surface_that_trimesh_finds(reference_data):
    paths = [*reference_data.glob("scans/*/*.obj"), *reference_data.glob("scans/*/*.ply")]
    assert len(paths) == 10
    for path in paths:
        mesh = read_mesh(path)
        area = trimesh.Trimesh(mesh.vertices, mesh.triangles, process=False).area
        assert area == pytest.approx(trimesh.load(path, force="mesh", process=False).area, rel=1e-4)
        assert (mesh.texture is not None) == (path.name in ("james.obj", "head.obj"))
