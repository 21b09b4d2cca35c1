"""Small valid files, each using much of what its format allows."""

import io
import zipfile

import av
import numpy as np

OBJ = b"""\
# Faces: 4
mtllib a.mtl
v 0 0 0 1 0 0
v 1,5 0 0 0 1 0
v\t0 1 0 0 0 1\r
v 1 1 1 \\
 1 1 1
vt 0 0
vt 1 0
vt 0 1
vn 0 0 1
usemtl skin
f 1/1/1 2/2/1 3/3/1
f -1/1 -2/2 -3/3 -4/1
usemtl other
f 1//1 2//1 4//1
"""
MTL = b"newmtl skin\nKd 1 1 1\nmap_Kd -s 1 1 1 -clamp on E:\\scans\\A.png\nnewmtl other\nmap_Kd b\xe9.jpg\n"
PLY = b"""\
ply
format ascii 1.0
comment TextureFile a.png
element vertex 4
property float x
property float y
property float z
property uchar red
property uchar green
property uchar blue
element face 2
property list uchar int vertex_indices
property list uchar float texcoord
property int texnumber
end_header
0 0 0 1 2 3
1 0 0 1 2 3
0 1 0 1 2 3
1 1 1 1 2 3
3 0 1 2 6 0 0 1 0 0 1 0
4 0 1 2 3 8 0 0 1 0 0 1 1 1 0
"""
NODES = {
    "nodes": [
        {"children": [1, 2], "rotation": [0, 0, 0.6, 0.8], "scale": [1, 2, 3]},
        {"mesh": 0, "matrix": [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 5, 0, 0, 1]},
        {"mesh": 0, "translation": [1, 2, 3]},
    ]
}
CLINIFACE = (
    b"<faces><Assessment><Assessor>A</Assessor><Landmarks><LeftSide><ex><x>1</x><y>2</y><z>3</z></ex></LeftSide>"
    b"<Medial><n><x>0</x><y>5</y><z>9</z></n></Medial></Landmarks></Assessment></faces>"
)
LONG = """\
subject,rater,repeat,placed_on,sex,age,landmark,x,y,z
007,Zoë,1,2020-04-13,female,31.5,n,-5.07,34.65,-160.63
007,Zoë,1,2020-04-13,female,31.5,ex_l,43.9,24.2,-1150.1
007,Zoë,1,2020-04-13,female,31.5,ex_r,-44.25,23.5,-175.5
012,Bob,1,2021-11-25,male,8.25,n,1.5,30.25,-161.5
012,Bob,1,2021-11-25,male,8.25,ex_l,41.5,25.75,-176.25
012,Bob,1,2021-11-25,male,8.25,ex_r,-42.75,22.5,-177.5
""".encode()
WIDE = """\
subject,rater,age,n_x,n_y,n_z,prn_x,prn_y,prn_z
007,Zoë,31.5,-5.07,34.65,-160.63,-3.9,-4.2,1150.1
012,Bob,8.25,1.5,30.25,-161.5,2.25,-5.5,-149.75
013,Bob,9.5,1.75,31.25,-162.5,2.5,-5.75,-148.75
""".encode()
RATINGS = """\
subject,rater,value
007,Zoë,31.5
007,Bob,1032.25
012,Zoë,8.25
012,Bob,-9.5
""".encode()
TWINS = b"""\
subject,family,zygosity,sex,age,width
001,01,MZ,female,31.5,30.25
002,01,MZ,female,31.5,1031.5
003,02,DZ,male,8.25,28.75
004,02,DZ,female,8.25,27.5
"""
TRAITS = b"family,zygosity,width1,width2\n01,MZ,30.25,31.5\n02,DZ,28.75,1027.5\n03,DZ,29.5,26.25\n"
SUBJECTS = """\
subject,sex,diagnosis,visit,date,age,consent_analysis,weight
007,female,Bell's palsy,before,2020-04-13,31.5,yes,60.5
007,female,Bell's palsy,after,2020-11-25,32.1,yes,1061.25
012,male,Möbius syndrome,before,2021-01-30,8.25,no,25.5
""".encode()
REDCAP = b"""\
record_id,redcap_event_name,redcap_repeat_instrument,redcap_repeat_instance,sex,dob,consent___1,consent___2,date,weight
001,baseline_arm_1,,,2,1990-01-21,1,0,2020-01-15,60.5
001,follow_up_arm_1,clinic,1,,,,,2020-07-22,61.25
002,baseline_arm_1,,,1,2001-03-14,0,0,2021-01-13,1062.5
"""
DICTIONARY = b"""\
Variable / Field Name,Form Name,Field Type,Field Label,"Choices, Calculations, OR Slider Labels",Identifier?
record_id,enrolment,text,Record,,
sex,enrolment,radio,<b>Sex</b>,"1, Male | 2, Female",
dob,enrolment,text,Date of birth,,y
consent,enrolment,checkbox,Consent given for,"1, Analysis | 2, Sharing",
"""
NORMS = b"""\
measure,sex,age,mean,sd,unit,source
nasal width,F,3.5,26.25,1.5,mm,A paper
nasal width,F,18-25,31.5,2.25,mm,A paper
face area,M,4.5,1140.5,12.75,cm2,A paper
"""


def packed(files):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, 1)
    return out.getvalue()


def clip(container="mp4", codec="mpeg4", n_frames=3, rate=30, options=None):
    with av.open(out := io.BytesIO(), "w", format=container, options=options) as file:
        stream = file.add_stream(codec, rate=rate)
        stream.width = stream.height = 16
        stream.thread_count = 1
        stream.set_display_rotation(90)
        for number in range(n_frames):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((16, 16, 3), number * 60 % 256, np.uint8))))
        file.mux(stream.encode())
    return out.getvalue()
