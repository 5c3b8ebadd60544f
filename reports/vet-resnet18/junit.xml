<?xml version='1.0' encoding='utf-8'?>
<testsuites tests="8" failures="0" errors="0" time="87.0">
  <testsuite tests="8" failures="0" errors="0" time="87.0" name="effprobe vet timm:resnet18.a1_in1k">
    <testcase name="latency" classname="timm:resnet18.a1_in1k" time="0">
      <system-out>14.4 ms (14.3 ms to 14.6 ms), against at most 50.0 ms.</system-out>
    </testcase>
    <testcase name="memory" classname="timm:resnet18.a1_in1k" time="0">
      <system-out>62.7 MB, against at most 200 MB.</system-out>
    </testcase>
    <testcase name="params" classname="timm:resnet18.a1_in1k" time="0">
      <system-out>11,689,512, against at most 12,000,000.</system-out>
    </testcase>
    <testcase name="export" classname="timm:resnet18.a1_in1k" time="0">
      <system-out>To ONNX in fp32.</system-out>
    </testcase>
    <testcase name="runs" classname="timm:resnet18.a1_in1k" time="0">
      <system-out>Through onnxruntime on cpu.</system-out>
    </testcase>
    <testcase name="finite" classname="timm:resnet18.a1_in1k" time="0">
      <system-out>No crash, NaN or infinity on 1 sample.</system-out>
    </testcase>
    <testcase name="responds" classname="timm:resnet18.a1_in1k" time="0">
      <system-out>Its outputs change with its input.</system-out>
    </testcase>
    <testcase name="parity" classname="timm:resnet18.a1_in1k" time="0">
      <system-out>Against the original, on 1 sample. Same label: 100.0% (5.0% to 100.0%). Relative error: 3e-07, against at most 0.1%.</system-out>
    </testcase>
  </testsuite>
</testsuites>