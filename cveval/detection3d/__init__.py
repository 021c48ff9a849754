"""3D object detection, by the rules of KITTI and of nuScenes."""
