<?xml version='1.0' encoding='utf-8'?>
<testsuites tests="7" failures="0" errors="0" time="26.6">
  <testsuite tests="7" failures="0" errors="0" time="26.6" name="effprobe vet model_quantized.onnx">
    <testcase name="p99" classname="model_quantized.onnx" time="0">
      <system-out>11.4 ms (11.2 ms to 13.8 ms), against at most 50.0 ms.</system-out>
    </testcase>
    <testcase name="slowdown" classname="model_quantized.onnx" time="0">
      <system-out>-43.7% (-44.0% to -42.7%), against at most +5.0%.</system-out>
    </testcase>
    <testcase name="file-size" classname="model_quantized.onnx" time="0">
      <system-out>23.0 MB, against at most 25.0 MB.</system-out>
    </testcase>
    <testcase name="runs" classname="model_quantized.onnx" time="0">
      <system-out>Through onnxruntime on cpu.</system-out>
    </testcase>
    <testcase name="finite" classname="model_quantized.onnx" time="0">
      <system-out>On 6 inputs.</system-out>
    </testcase>
    <testcase name="parity" classname="model_quantized.onnx" time="0">
      <system-out>Within 16% of model.onnx on 6 inputs; 25% is allowed.</system-out>
    </testcase>
    <testcase name="dynamic" classname="model_quantized.onnx" time="0">
      <system-out>It also runs at batch 2, and at sequence_length 31.</system-out>
    </testcase>
  </testsuite>
</testsuites>