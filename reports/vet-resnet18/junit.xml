<?xml version='1.0' encoding='utf-8'?>
<testsuites tests="7" failures="0" errors="0" time="114.9">
  <testsuite tests="7" failures="0" errors="0" time="114.9" name="effprobe vet timm:resnet18.a1_in1k">
    <testcase name="latency" classname="timm:resnet18.a1_in1k" time="0">
      <system-out>41.4 ms (41.0 ms to 42.0 ms), against at most 50.0 ms.</system-out>
    </testcase>
    <testcase name="memory" classname="timm:resnet18.a1_in1k" time="0">
      <system-out>62.4 MB, against at most 200 MB.</system-out>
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
      <system-out>On 6 inputs.</system-out>
    </testcase>
    <testcase name="parity" classname="timm:resnet18.a1_in1k" time="0">
      <system-out>Within 4e-07 of the original on 6 inputs; 0.1% is allowed.</system-out>
    </testcase>
  </testsuite>
</testsuites>